"""Reads a JSON Schema through its references and alternatives, for those who build forms, files and hints from it."""

from typing import Any

Schema = dict[str, Any]


def takes_text(schema: Schema | None) -> bool:
    return schema is not None and any(option.get("type") == "string" for option in options_of(schema, schema))


def options_of(schema: Schema | bool, root: Schema, seen: tuple[str, ...] = ()) -> list[Schema]:
    """The alternatives that a schema allows, each with references followed and at most one type."""
    if isinstance(schema, bool):
        return [{}]
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf")}
    if reference := schema.get("$ref"):
        if reference in seen:
            return []
        return [option | rest for option in options_of(_target(root, reference), root, (*seen, reference))]
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return [rest | option for branch in branches for option in options_of(branch, root, seen)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": name} for name in schema["type"]]
    return [schema]


def resolved(root: Schema, schema: object) -> tuple[Schema, bool]:
    """With `X | None` read as `X` and its reference followed; and whether it may be null."""
    if not isinstance(schema, dict):
        return {}, False
    forms, kinds = schema.get("anyOf", []), schema.get("type")
    others = [form for form in forms if form != {"type": "null"}]
    nullable = len(others) < len(forms)
    if len(others) == 1 and isinstance(others[0], dict):
        schema = others[0] | {key: rule for key, rule in schema.items() if key != "anyOf"}
    elif isinstance(kinds, list) and len(kinds) == 2 and "null" in kinds:
        schema, nullable = schema | {"type": next(kind for kind in kinds if kind != "null")}, True
    target = _target(root, schema.get("$ref", ""))
    return {key: rule for key, rule in target.items() if key not in ("title", "description")} | schema, nullable


def _target(root: Schema, reference: str) -> Schema:
    section, _, name = reference.removeprefix("#/").partition("/")
    target = root.get(section, {}).get(name) if section in ("$defs", "definitions") else None
    return target if isinstance(target, dict) else {}
