"""Reading the values that a command is given, and refusing those that cannot be right before anything starts."""

import io
import os
import shlex
import sys
from typing import Any, BinaryIO

from orchestrator.cli.terminal import remark
from orchestrator.errors import InvalidAnswerError, LimitError, WorkflowDataError
from orchestrator.values import strict_json
from orchestrator.values.references import Schema, options_of, takes_text

STDIN = "-"
_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".xls")


def parse(text: str, what: str, *, or_text: bool = False) -> Any:
    """`text` as JSON. With `or_text`, what does not begin like JSON is itself the value."""
    from orchestrator.settings import load_settings

    like_json = not or_text or text.lstrip().startswith(("{", "[", '"'))
    if like_json:
        strict_json.check_size(text, what, load_settings().max_items)
    try:
        return strict_json.loads(text)
    except (ValueError, RecursionError) as error:
        if not like_json:
            return text
        raise WorkflowDataError(
            f"{what} is not valid JSON: {error}. Put text and keys in double quotes, "
            """and the whole in single quotes: '{"key": "text"}'."""
        ) from None


def read(argument: str, what: str) -> str:
    """The argument itself, or for "-" standard input."""
    if argument != STDIN:
        return argument
    from orchestrator.settings import load_settings

    most = 2 * load_settings().max_value_bytes  # A value is stored without its indentation.
    data = standard_input().read(most + 1)
    if len(data) > most:
        raise LimitError(
            f"{what} is longer than {most:,} bytes. Send less at a time, or raise ORCHESTRATOR_MAX_VALUE_BYTES."
        )
    try:
        return data.decode("utf-8-sig").removesuffix("\n")
    except UnicodeDecodeError:
        raise WorkflowDataError(f"{what} is not UTF-8 text. Convert it to UTF-8.") from None


def standard_input() -> BinaryIO:
    return sys.stdin.buffer if sys.stdin else io.BytesIO()


def needs_input(schema: Schema | None) -> bool:
    """Only lists and models are sure to: a parameter of a simple type often has a default, which no schema shows."""
    return schema is not None and all(
        form.get("type") == "array" or form.get("required") for form in options_of(schema, schema)
    )


def from_argument(text: str, flow: str, schema: Schema | None) -> Any:
    is_file = text != STDIN and os.path.isfile(text)
    hint = f"To read the input from that file, write --file {shlex.quote(text)}"
    try:
        value = _value(read(text, "The input"), flow, schema)
    except WorkflowDataError:
        if is_file or text.lower().endswith(_FILE_ENDINGS):
            raise WorkflowDataError(f"The argument is the input itself, not the name of a file. {hint}") from None
        raise
    if is_file and value == text:
        remark(f"The input is the text {text!r}. {hint}", "yellow")
    return value


def _value(text: str, flow: str, schema: Schema | None) -> Any:
    value = parse(text, "The input", or_text=takes_text(schema))
    only_text = schema is not None and all(
        form.get("type") in ("string", "null") for form in options_of(schema, schema)
    )
    if only_text and isinstance(value, int | float):
        value = text.strip()  # An id such as 1042 or 1.10, as it was typed.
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
