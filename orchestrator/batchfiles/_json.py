"""JSON and JSON Lines, read without passing a number through a float."""

import json
from decimal import Decimal, InvalidOperation

from orchestrator.batchfiles._limits import check_size
from orchestrator.errors import WorkflowDataError
from orchestrator.values import strict_json


def parse_json(text: str, line: int | None = None) -> object:
    """`line` is the place in its file of a text that is one line."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {line or error.lineno}, column {error.colno}"
        raise WorkflowDataError(f"{place} is not valid JSON ({error.msg}). Correct it there.") from None
    except (ValueError, InvalidOperation, RecursionError) as error:
        cause = str(error) if isinstance(error, ValueError) else "a number or its nesting is out of range"
        raise WorkflowDataError(f"{f'line {line}: ' if line else ''}{cause}.") from None


def parse_lines(text: str) -> list[tuple[int, object]]:
    """The values of a JSON Lines text, each with its line number."""
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    check_size(len(filled))
    return [(number, parse_json(line, number)) for number, line in filled]


def is_lines(text: str) -> bool:
    """Whether a whole JSON value is followed by another on a later line."""
    first, _, rest = text.strip().replace("\r", "\n").partition("\n")
    if not rest:
        return False
    try:
        parse_json(first)
    except WorkflowDataError:
        return False
    return True


def plain(value: object) -> object:
    """Plain JSON data. A fraction becomes a float only if that prints as the same number, and otherwise text."""
    if isinstance(value, Decimal):
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value


_DECODER = strict_json.decoder(Decimal)
