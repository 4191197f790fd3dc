"""Check plain data against a JSON Schema, as leniently as pydantic would read it."""

import contextlib
import json
import math
from typing import Any

import jsonschema
import referencing
import referencing.exceptions

from orchestrator.errors import InvalidAnswerError, WorkflowDataError
from orchestrator.values.sensitive import MASK

DECIMAL_TEXT = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_WORDS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def check_schema(schema: dict[str, Any]) -> None:
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise WorkflowDataError(f"The response_schema is not a JSON Schema: {error.message}") from None


def conform(schema: dict[str, Any] | None, value: Any, what: str = "The answer") -> Any:
    """The value with text read as numbers and booleans, defaults filled and unknown keys dropped."""
    if schema is None:
        return value
    reader = _Reader(schema)
    try:
        value = reader.convert(schema, value)
        breaches = list(reader.validator.iter_errors(value))
    except referencing.exceptions.Unresolvable as error:
        raise WorkflowDataError(f"{what} cannot be checked: its schema refers to {error.ref}, outside itself") from None
    problems: dict[str, str] = {}
    for breach in breaches:
        problems |= _problems(jsonschema.exceptions.best_match([breach]))
    if problems:
        listed = "; ".join(f"{path or 'the value'} {reason}" for path, reason in list(problems.items())[:5])
        raise InvalidAnswerError(f"{what} does not fit its schema: {listed}. Correct it and send it again.", problems)
    return value


def masked(schema: dict[str, Any] | None, value: Any) -> Any:
    """The value with every part that the schema marks as sensitive hidden."""
    return value if schema is None else _Reader(schema).mask(schema, value)


def sensitive_names(schema: Any) -> set[str]:
    """The names of the properties that the schema marks as sensitive, at any depth."""
    if not isinstance(schema, dict | list):
        return set()
    fields = schema.get("properties") if isinstance(schema, dict) else None
    found = {name for name, field in fields.items() if _hides(field)} if isinstance(fields, dict) else set()
    return found.union(*map(sensitive_names, schema.values() if isinstance(schema, dict) else schema))


def _hides(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    return (
        schema.get("sensitive") is True
        or schema.get("format") == "password"
        or any(map(_hides, schema.get("anyOf", ())))
    )


def _problems(error: Any) -> dict[str, str]:
    """Never quotes the value, which may be sensitive."""
    path, rule = [str(part) for part in error.absolute_path], error.validator_value
    if error.validator == "required":
        return {".".join([*path, name]): "is required" for name in rule if name not in error.instance}
    reasons = {
        "type": "must be of type", "enum": "must be one of", "const": "must be", "format": "must be a valid",
        "minimum": "must be at least", "maximum": "must be at most", "pattern": "must match",
        "exclusiveMinimum": "must be greater than", "exclusiveMaximum": "must be less than",
        "minLength": "must have a length of at least", "maxLength": "must have a length of at most",
        "minItems": "must have a length of at least", "maxItems": "must have a length of at most",
        "multipleOf": "must be a multiple of",
    }  # fmt: skip
    if error.validator == "pattern" and rule == DECIMAL_TEXT:
        reason = "must be a number, such as 12.50"
    elif error.validator in reasons:
        reason = f"{reasons[error.validator]} {rule if isinstance(rule, str) else json.dumps(rule).removesuffix('.0')}"
    elif error.validator == "additionalProperties":
        reason = f"may have only the keys {', '.join(error.schema.get('properties', ()))}"
    elif error.validator in ("anyOf", "oneOf"):
        reason = "fits none of its forms: it " + ", or ".join(r for e in error.context for r in _problems(e).values())
    else:
        reason = f"breaks the rule {error.validator}"
    return {".".join(path): reason}


class _Reader:
    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        kind = jsonschema.Draft202012Validator
        # An empty registry: a schema cannot make us fetch a URL.
        self.validator = kind(root, format_checker=kind.FORMAT_CHECKER, registry=referencing.Registry())

    def follow(self, schema: Any) -> dict[str, Any]:
        if not isinstance(schema, dict):
            return {}
        section, _, name = schema.get("$ref", "").removeprefix("#/").partition("/")
        return self.root.get(section, {}).get(name, {}) | schema  # type: ignore[no-any-return]

    def convert(self, schema: Any, value: Any) -> Any:
        schema = self.follow(schema)
        if forms := schema.get("anyOf") or schema.get("oneOf"):
            readings = [(self.validator.evolve(schema=form), self.convert(form, value)) for form in forms]
            # A decimal's limits are stated only for its numeric form, so text must meet them too.
            if isinstance(value, str) and any("pattern" in self.follow(form) for form in forms):
                for (check, reading), form in zip(readings, forms, strict=True):
                    if self.follow(form).get("type") == "number" and reading != value and not check.is_valid(reading):
                        return reading
            as_given = [reading for check, reading in readings if check.is_valid(value)]
            value = next(iter(as_given or [reading for check, reading in readings if check.is_valid(reading)]), value)
        if isinstance(value, dict):
            return self.convert_object(schema, value)
        if isinstance(value, list):
            leading = schema.get("prefixItems", [])
            return [
                self.convert(leading[n] if n < len(leading) else schema.get("items"), v) for n, v in enumerate(value)
            ]
        kinds = schema.get("type", [])
        return _scalar([kinds] if isinstance(kinds, str) else kinds, value)

    def convert_object(self, schema: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
        fields, others = schema.get("properties", {}), schema.get("additionalProperties")
        open_ended = (
            not fields or others is not None or {"patternProperties", "allOf", "anyOf", "oneOf"} & schema.keys()
        )
        found = {
            key: self.convert(fields.get(key, others), item)
            for key, item in value.items()
            if key in fields or open_ended or key in schema.get("required", ())
        }
        defaults = {key: field["default"] for key, field in fields.items() if "default" in self.follow(field)}
        return found | {key: default for key, default in defaults.items() if key not in found}

    def mask(self, schema: Any, value: Any) -> Any:
        schema = self.follow(schema)
        if _hides(schema):
            return MASK
        for form in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
            value = self.mask(form, value)
        if isinstance(value, dict):
            fields, others = schema.get("properties", {}), schema.get("additionalProperties")
            return {key: self.mask(fields.get(key, others), item) for key, item in value.items()}
        return [self.mask(schema.get("items"), item) for item in value] if isinstance(value, list) else value


def _scalar(kinds: list[str], value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and kinds == ["integer"]:
        return int(value)
    if not isinstance(value, str) or "string" in kinds:
        return value
    if "integer" in kinds or "number" in kinds:
        with contextlib.suppress(ValueError):
            return int(value)
        with contextlib.suppress(ValueError):
            return _scalar(kinds, number) if math.isfinite(number := float(value)) else value
    return _WORDS.get(value.strip().lower(), value) if "boolean" in kinds else value
