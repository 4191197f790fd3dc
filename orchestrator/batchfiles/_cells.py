"""Turns the cells of one column into the plain JSON values that its schema asks for."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from orchestrator.batchfiles._json import parse_json, plain
from orchestrator.batchfiles._notation import CellError, Dates, Numbers
from orchestrator.batchfiles._shape import Column
from orchestrator.errors import WorkflowDataError
from orchestrator.values.references import Schema

OMIT = object()
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "on", "wahr", "ja", "vrai", "oui"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "off", "falsch", "nein", "faux", "non"), False
)
_SHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")
_MOST_LISTED = 1000
_RULES = ("enum", "const", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength")


@dataclass(frozen=True)
class Unreadable:
    """A cell with no usable value. It is an error only in a column that the flow reads."""

    cause: str


@dataclass(frozen=True)
class SheetNumber:
    """A workbook's number, and the text that stands for it: 123 formatted as 00000 is the id 00123."""

    value: Decimal
    text: str

    def __str__(self) -> str:
        return self.text


def shown(cell: object, longest: int = 40) -> str:
    """A cell for a message: short, and with control characters escaped."""
    text = str(cell)
    return repr(text if len(text) <= longest else text[:longest] + "...")


def listed(headings: Sequence[object], separator: str = ", ") -> str:
    """Headings for a message. They are whole, so that one can be copied, unless no real file would have them."""
    more = f" and {len(headings) - _MOST_LISTED:,} more" if len(headings) > _MOST_LISTED else ""
    return separator.join(shown(heading, 200) for heading in headings[:_MOST_LISTED]) + more


def is_id(name: str) -> bool:
    return re.search(r"(^|_)id$", name) is not None


def numbers_in(cells: Sequence[object]) -> list[Decimal]:
    """Those of one column's cells that are numbers, for telling what kind of row or column this is."""
    numbers = Numbers("", {cell for cell in cells if isinstance(cell, str)}, ".")
    found = []
    for cell in cells:
        if isinstance(cell, SheetNumber):
            found.append(cell.value)
        elif isinstance(cell, str):
            with suppress(CellError):
                found.append(numbers.read(cell))
    return found


class CellReader:
    def __init__(self, column: Column, cells: Sequence[object], usual_mark: str | None) -> None:
        self._column = column
        texts = {cell.strip() for cell in cells if isinstance(cell, str)}
        self._numbers = Numbers(column.name, texts if column.is_number else (), usual_mark)
        self._dates = Dates(texts if column.kind == "date" else ())
        self._is_id = is_id(column.name)
        self._rules = _validators(column)
        self._choices = [choice for option in column.options for choice in option.get("enum", ())]
        self._known: dict[str, object] = {}

    def read(self, cell: object) -> object:
        """The value, or OMIT where the field's default should apply."""
        if isinstance(cell, Unreadable):
            raise CellError(cell.cause)
        if cell is None and self._column.nullable:
            return None
        if cell is None or cell is OMIT or (isinstance(cell, str) and not cell.strip()):
            return self._blank(cell)
        if not isinstance(cell, str):
            return self._checked(cell)
        if cell not in self._known:
            self._known[cell] = self._checked(cell)
        return self._known[cell]

    def _blank(self, cell: object) -> object:
        if self._column.kind == "any" and cell is not OMIT:
            return cell
        if not self._column.required:
            return OMIT
        if self._column.nullable:
            return None
        raise CellError("the value is missing. Fill it in, or delete the row")

    def _checked(self, cell: object) -> object:
        try:
            value = self._convert(cell)
            problems = [next(rule.iter_errors(value), None) for rule in self._rules]
            if problems and all(problems):
                raise CellError(f"is not allowed ({problems[0].validator}: {problems[0].validator_value})")  # type: ignore[union-attr]
        except CellError as error:
            raise CellError(f"{shown(cell)} {error}") from None
        if isinstance(value, Decimal):
            return float(value) if self._column.kind == "float" else f"{value:f}"
        return value

    def _convert(self, cell: object) -> object:
        kind = self._column.kind
        if isinstance(cell, str) and _SHEET_ERROR.fullmatch(cell):
            raise CellError("is a spreadsheet error. Repair the formula")
        if kind == "any":
            return str(cell) if isinstance(cell, SheetNumber) else plain(cell)
        if kind == "nested":
            return _nested(cell)
        if isinstance(cell, list | dict):
            raise CellError("must be a single value")
        text = str(cell).strip()
        if kind == "text":
            return self._text(cell, text)
        if kind == "boolean":
            if text.casefold() not in _BOOLEANS:
                raise CellError("is neither yes nor no. Write true or false")
            return _BOOLEANS[text.casefold()]
        if kind == "date":
            return self._dates.read(text).isoformat()
        if kind == "date-time":
            try:
                return datetime.fromisoformat(text).isoformat()
            except ValueError:
                raise CellError("is not a date and time. Write it like 2026-03-31T14:30:00Z") from None
        return self._number(cell, text)

    def _text(self, cell: object, text: str) -> str:
        if isinstance(cell, bool):
            raise CellError("is a yes/no value, but text is needed")
        too_long = isinstance(cell, SheetNumber) and abs(cell.value) >= 10**15
        if too_long or (self._is_id and _ROUNDED_ID.fullmatch(text)):
            raise CellError("has lost digits to a spreadsheet's rounding. Format the column as text and enter it again")
        if text in self._choices:
            return text
        alike = [choice for choice in self._choices if str(choice).casefold() == text.casefold()]
        return str(alike[0]) if len(alike) == 1 else text

    def _number(self, cell: object, text: str) -> int | Decimal:
        if isinstance(cell, bool):
            raise CellError("is not a number. Write digits only, like 1234.50")
        if isinstance(cell, SheetNumber):
            number = cell.value
        else:
            number = Decimal(cell) if isinstance(cell, int | Decimal) else self._numbers.read(text)
        if abs(number.adjusted()) > 300:
            raise CellError("is out of range")
        if self._column.kind != "integer":
            return number
        if number != number.to_integral_value():
            raise CellError("is not a whole number")
        return int(number)


def _nested(cell: object) -> object:
    try:
        value = parse_json(cell) if isinstance(cell, str) else cell
    except WorkflowDataError:
        value = None
    if not isinstance(value, list | dict):
        raise CellError("is not a JSON list or object")
    return plain(value)


def _validators(column: Column) -> list[Any]:
    """One validator per alternative, of which a value must pass one; none if some alternative allows everything."""
    options = [option for option in column.options if column.kind != "decimal" or option["type"] == "number"]
    rules: list[Schema] = [{rule: _exact(option[rule]) for rule in _RULES if rule in option} for option in options]
    if column.kind in ("any", "nested") or not all(rules):
        return []
    from jsonschema import Draft202012Validator

    return [Draft202012Validator(rule) for rule in rules]


def _exact(bound: object) -> object:
    # As a float, a minimum of 0.01 is a little more than the Decimal 0.01.
    if isinstance(bound, list):
        return [_exact(item) for item in bound]
    return Decimal(repr(bound)) if isinstance(bound, float) else bound
