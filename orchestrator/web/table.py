"""The inbox's table: its columns, and the filters and order that an address asks for."""

import collections
import dataclasses
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from orchestrator.errors import WorkflowDataError
from orchestrator.values.display import UNDECLARED, Amount, Display, as_number
from orchestrator.web.open_requests import Entry
from orchestrator.web.rendering import label

COLUMN = "."
"""In front of a payload's field, in a parameter's name and in `sort`."""

_MOST_GUESSED = 5
_SAMPLE = 200
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt, "=": operator.eq}
_CONDITION = re.compile(r"\s*(<=|>=|<|>|=|)\s*(-?(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?)(?![0-9.,])")
_OWN_ORDERS: dict[str, Callable[[Entry], Any]] = {
    "message": lambda entry: entry.message.casefold(),
    "opened": lambda entry: entry.opened_at,
    "due": lambda entry: entry.deadline,
}


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    label: str
    numeric: bool


def heading(name: str, display: Display) -> str:
    return label(name.removesuffix("_cents") if name in display.money else name)


def columns_of(entries: Sequence[Entry], displays: Mapping[str, Display]) -> list[Column]:
    """Those that the flows declare, and the commonest fields of the other flows' payloads."""
    sample = entries[:: max(len(entries) // _SAMPLE, 1)]
    headings: dict[str, str] = {}
    for flow, _ in collections.Counter(entry.flow for entry in entries).most_common():
        display = displays.get(flow, UNDECLARED)
        headings |= {name: heading(name, display) for name in display.request_columns if name not in headings}
    undeclared = (entry for entry in sample if not displays.get(entry.flow, UNDECLARED).request_columns)
    for name, _ in collections.Counter(name for entry in undeclared for name in entry.cells).most_common(_MOST_GUESSED):
        headings.setdefault(name, label(name))
    columns = []
    for name, text in headings.items():
        values = [entry.cells[name] for entry in sample if name in entry.cells]
        columns.append(Column(name, text, bool(values) and all(_number(value) is not None for value in values)))
    return columns


def _number(value: Any) -> Decimal | int | None:
    return value.value if type(value) is Amount else value if type(value) is int else as_number(value)


def _text(value: Any) -> str:
    return "" if value is None else ("yes" if value else "no") if type(value) is bool else str(value).casefold()


def searched(entries: list[Entry], search: str) -> list[Entry]:
    for word in search.casefold().split():
        entries = [entry for entry in entries if word in entry.text]
    return entries


def filtered(entries: list[Entry], column: Column, wanted: str) -> list[Entry]:
    """Text is looked for. Numbers take conditions, as in `>= 100 < 500`, and amounts a currency after those."""
    name = column.name
    if not column.numeric:
        wanted = wanted.casefold()
        return [entry for entry in entries if wanted in _text(entry.cells.get(name))]
    rest = wanted
    while condition := _CONDITION.match(rest):
        holds, limit, rest = (
            _COMPARISONS[condition[1] or "="],
            Decimal(condition[2].replace(",", "")),
            rest[condition.end() :],
        )
        entries = [e for e in entries if (number := _number(e.cells.get(name))) is not None and holds(number, limit)]
    if not (currency := rest.strip().upper()):
        return entries
    if not re.fullmatch("[A-Z]{3}", currency):
        raise WorkflowDataError(
            f"The filter on {column.label} takes numbers, such as 250, < 99.50 or >= 100 < 500 USD."
        )
    return [entry for entry in entries if getattr(entry.cells.get(name), "currency", None) == currency]


def ordered(entries: list[Entry], columns: Sequence[Column], sort: str) -> list[Entry]:
    """With a leading "-", descending. Those that lack the value come last, and each currency stands together."""
    name = sort.removeprefix("-")
    column = next((column for column in columns if COLUMN + column.name == name), None)
    if column is None:
        keys = list(map(_OWN_ORDERS.get(name, _OWN_ORDERS["opened"]), entries))
    elif column.numeric:
        values = [entry.cells.get(column.name) for entry in entries]
        keys = [None if (n := _number(v)) is None else (getattr(v, "currency", ""), float(n)) for v in values]
    else:
        keys = [_text(entry.cells.get(column.name)) or None for entry in entries]
    places = [place for place, key in enumerate(keys) if key is not None]
    places.sort(key=keys.__getitem__, reverse=sort.startswith("-"))
    return [entries[place] for place in places] + [e for e, key in zip(entries, keys, strict=True) if key is None]
