"""Turning a response schema into questions on a terminal, and into an example of an answer."""

import getpass
import json
import math
from contextlib import suppress

from orchestrator.cli.terminal import brief, one_line, remark
from orchestrator.values import strict_json
from orchestrator.values.references import Schema, resolved

_YES_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_FORMATTED = {"date": "2030-01-31", "date-time": "2030-01-31T12:00:00Z", "email": "name@example.com"}


class Skipped(Exception):
    """The person left the question open."""


def fill(schema: Schema | None) -> object:
    """Ask for a value, field by field. Checking it is left to the client. Raises Skipped, or EOFError at Ctrl-D."""
    root = schema or {}
    whole = resolved(root, root)[0]
    fields = {name: resolved(root, field)[0] for name, field in whole.get("properties", {}).items()}
    if not fields:
        return _value(whole, _line("answer", whole, required=True))
    required = whole.get("required", [])
    # With every field optional, a stray Enter would otherwise send an answer.
    if not required and not _YES_NO.get(_line("answer now", {"type": "boolean"}, required=True).lower()):
        raise Skipped
    answer: dict[str, object] = {}
    for name in sorted(fields, key=lambda name: name not in required):
        if text := _line(name, fields[name], required=name in required):
            answer[name] = _value(fields[name], text)
    return answer


def name(default: str | None) -> str:
    """Ask who answers."""
    field = {"type": "string", "default": default}
    return _line("your name", field, required=default is None) or default or ""


def example(schema: Schema | None, root: Schema | None = None, depth: int = 0) -> object:
    """A value of the schema's shape, with the required fields only."""
    root = root or schema or {}
    schema = resolved(root, schema or {})[0]
    if "enum" in schema or "const" in schema:
        return schema.get("const", next(iter(schema.get("enum", ())), None))
    if "properties" in schema and depth < 5:
        return {name: example(schema["properties"].get(name), root, depth + 1) for name in schema.get("required", ())}
    match _kind(schema):
        case "" if schema.get("anyOf") and depth < 5:
            return example(schema["anyOf"][0], root, depth + 1)
        case "integer" | "number" as kind:
            return _example_number(schema, whole=kind == "integer")
        case "array":
            return [example(schema.get("items"), root, depth + 1)] * schema.get("minItems", 0) if depth < 5 else []
        case "boolean":
            return True
        case "object":
            return {}
    text = _FORMATTED.get(schema.get("format", ""), "text")
    return text.ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]


def _example_number(schema: Schema, whole: bool) -> float:
    low: float = schema["minimum"] if "minimum" in schema else schema.get("exclusiveMinimum", -math.inf)
    high: float = schema["maximum"] if "maximum" in schema else schema.get("exclusiveMaximum", math.inf)
    if low < 1 < high:
        return 1
    if "minimum" in schema or "maximum" in schema:
        return low if "minimum" in schema else high
    if high - low <= 1 and not whole:
        return (low + high) / 2
    return low + 1 if math.isfinite(low) else high - 1


def _kind(schema: Schema) -> str:
    kind = schema.get("type")
    return kind if isinstance(kind, str) else ""


def _line(name: str, field: Schema, *, required: bool) -> str:
    kind = _kind(field)
    secret = bool(field.get("sensitive")) or field.get("format") == "password"
    hints = {"boolean": "y/n", "array": "JSON list", "object": "JSON object", "string": field.get("format", "")}
    hint = "/".join(map(brief, field.get("enum", ()))) or hints.get(kind, kind)
    notes = [field.get("description"), hint, None if required else "optional"]
    if field.get("default") not in (None, "") and not secret:
        notes[-1] = f"default {brief(field['default'])}"
    prompt = one_line(f"  {name} ({', '.join(filter(None, notes))}): " if any(notes) else f"  {name}: ")
    while True:
        text = (getpass.getpass if secret else input)(prompt).strip()
        if not text and required:
            raise Skipped
        if not text or kind != "boolean" or text.lower() in _YES_NO:
            return text
        remark("  Type y or n.", "red")


def _value(field: Schema, text: str) -> object:
    kind = _kind(field)
    if kind == "boolean":
        return _YES_NO[text.lower()]
    for choice in field.get("enum", ()):
        if text == (choice if isinstance(choice, str) else json.dumps(choice)):
            return choice
    if kind != "string" and text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return strict_json.loads(text)
    return text
