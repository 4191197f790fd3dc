"""Numbers and dates as people write them. What reads two ways is settled by the rest of its column, or refused."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from decimal import Decimal

_CURRENCIES = {"usd": "$", "eur": "€", "gbp": "£"}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group} '\u2019])\d{{3}}(\2\d{{3}})*)"
        rf"([{mark}]\d*)?([eE][+-]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, group in ((".", ","), (",", "."))
}
_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4})")


class CellError(Exception):
    """Says what is wrong with a cell; the caller adds where it is and what it holds."""


class Numbers:
    """Reads the numbers of one column. `usual_mark` is the decimal mark that the file's format implies, if any."""

    def __init__(self, column: str, texts: Iterable[str], usual_mark: str | None) -> None:
        # A currency sign is dropped only where the column is named for that currency.
        code = column.lower().rpartition("_")[2]
        unit = rf"{code}|{re.escape(_CURRENCIES[code])}" if code in _CURRENCIES else "(?!)"
        self._unit = re.compile(rf"^(?P<sign>[+-]?)(?:{unit}) ?| ?(?:{unit})$", re.IGNORECASE)
        self._readings = {text: self._read_both_ways(text) for text in texts}
        marks = {next(iter(readings)) for readings in self._readings.values() if len(readings) == 1}
        self._proven_mark = next(iter(marks)) if len(marks) == 1 else None
        self._usual_mark = None if marks else usual_mark

    def read(self, text: str) -> Decimal:
        readings = self._readings[text]
        if not readings:
            raise CellError("is not a number. Write digits only, like 1234.50")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if self._proven_mark:
            return readings[self._proven_mark]
        if self._usual_mark and self._usual_mark in text:
            return readings[self._usual_mark]
        small, large = sorted(readings.values(), key=abs)
        raise CellError(f"is ambiguous: it may mean {large} or {small}. Write {large} or {small}0")

    def _read_both_ways(self, text: str) -> dict[str, Decimal]:
        # NFKC would turn a footnote mark or a fraction into digits.
        if len(text) > 100 or any(unicodedata.category(letter) == "No" for letter in text):
            return {}
        plain = self._unit.sub(r"\g<sign>", unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
        return {
            mark: Decimal(re.sub(rf"[^\deE+\-{mark}]", "", plain).replace(",", "."))
            for mark, pattern in _NUMBERS.items()
            if pattern.fullmatch(plain)
        }


class Dates:
    """Reads the dates of one column."""

    def __init__(self, texts: Iterable[str]) -> None:
        orders = {next(iter(readings)) for readings in map(_date_readings, texts) if len(readings) == 1} - {"iso"}
        self._proven_order = next(iter(orders)) if len(orders) == 1 else None

    def read(self, text: str) -> date:
        readings = _date_readings(text)
        if not readings:
            raise CellError("is not a date. Write it like 2026-03-31")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if self._proven_order:
            return readings[self._proven_order]
        raise CellError(f"is ambiguous. Write {readings['day first']} or {readings['month first']}")


def _date_readings(text: str) -> dict[str, date]:
    spellings = {"iso": re.sub(r"[T ]00:00(:00)?$", "", text).replace("/", "-")}
    if match := _DATE.fullmatch(text):
        first, separator, second, year = match.groups()
        spellings = {"day first": f"{year}-{second:0>2}-{first:0>2}"}
        if separator != ".":
            spellings["month first"] = f"{year}-{first:0>2}-{second:0>2}"
    readings = {}
    for order, spelling in spellings.items():
        try:
            readings[order] = date.fromisoformat(spelling)
        except ValueError:
            continue
    return readings
