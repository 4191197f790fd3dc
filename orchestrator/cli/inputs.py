"""Reading the values that a command is given, and refusing those that cannot be right before anything starts."""

import sys
from pathlib import Path
from typing import Any

from orchestrator.errors import InvalidAnswerError, WorkflowDataError
from orchestrator.values import strict_json

Schema = dict[str, Any]
STDIN = "-"


def parse(text: str, what: str, *, or_text: bool = False) -> Any:
    """`text` as JSON. With `or_text`, what does not begin like JSON is itself the value."""
    try:
        return strict_json.loads(text)
    except (ValueError, RecursionError) as error:
        if or_text and not text.lstrip().startswith(("{", "[", '"')):
            return text
        raise WorkflowDataError(
            f"{what} is not valid JSON: {error}. Put text and keys in double quotes, "
            """and the whole in single quotes: '{"key": "text"}'."""
        ) from None


def read(argument: str, what: str) -> str:
    """The argument itself, or for "-" standard input."""
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").removesuffix("\n") if argument == STDIN else argument
    except UnicodeDecodeError:
        raise WorkflowDataError(f"{what} is not UTF-8 text. Convert it to UTF-8.") from None


def takes_text(schema: Schema | None) -> bool:
    return any(form.get("type") == "string" for form in _forms(schema or {}))


def needs_input(schema: Schema | None) -> bool:
    """Only lists and models are sure to: a parameter of a simple type often has a default, which no schema shows."""
    return schema is not None and all(form.get("type") == "array" or form.get("required") for form in _forms(schema))


def _forms(schema: Schema) -> list[Schema]:
    named = schema.get("$defs", {})
    return [named.get(form.get("$ref", "").removeprefix("#/$defs/"), form) for form in schema.get("anyOf", [schema])]


def from_argument(text: str, flow: str, schema: Schema | None) -> Any:
    text = read(text, "The input")
    value = parse(text, "The input", or_text=takes_text(schema))
    only_text = schema is not None and all(form.get("type") in ("string", "null") for form in _forms(schema))
    if only_text and isinstance(value, int | float):
        value = text.strip()  # An id such as 1042 or 1.10, as it was typed.
    check(value, flow, schema)
    return value


def from_file(path: Path, flow: str, schema: Schema | None) -> Any:
    from orchestrator.batchfiles import MAX_BYTES, read_batch

    try:
        with sys.stdin.buffer if str(path) == STDIN else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise WorkflowDataError(f"Cannot read {path}: {error.strerror}. Check the path after --file.") from None
    value = read_batch("standard input" if str(path) == STDIN else path.name, data, schema)
    if not isinstance(value, list):  # Rows have been checked cell by cell.
        check(value, flow, schema)
    return value


def check(value: Any, flow: str, schema: Schema | None) -> None:
    if schema is None:
        return
    from orchestrator.values.schema import conform

    what = f"The input of {flow}"
    try:
        conform(schema, value, what)
    except InvalidAnswerError as error:
        # A schema does not show that a model reads numbers as text, so the worker has the last word on those.
        try:
            conform(schema, _numbers_as_text(value), what)
        except InvalidAnswerError:
            raise error from None


def _numbers_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _numbers_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_numbers_as_text(item) for item in value]
    return str(value) if type(value) in (int, float) else value
