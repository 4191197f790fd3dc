"""A run's output as the commands and pages show it: rows, their outcomes, and lines for people."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]

BAD_OUTCOMES = ("failed", "unknown")
_OUTCOME_FIELDS = ("outcome", "decision", "status")
_LINES = ("summary", "warnings")


@dataclass(frozen=True)
class Results:
    rows: list[Row]
    """Empty unless the output is a list of objects, or an object that holds one such list."""
    field: str | None
    """The field of the rows that `tally` counts."""
    tally: Counter[str]
    others: Row
    """The output's other fields."""
    summary: list[str]
    warnings: list[str]
    bad: Counter[str]
    """How many items have each of `BAD_OUTCOMES`."""
    total: int

    @property
    def alarm(self) -> str | None:
        return alarm(self.bad, self.total)

    @property
    def details(self) -> Row:
        """The other fields, without what the tally says, and the amounts where a summary gives them for people."""
        said = {name for name, value in self.others.items() if value == self.tally}
        said |= {"amounts"} if self.summary else set()
        return {name: value for name, value in self.others.items() if name not in said}

    def first(self, count: int) -> list[Row]:
        """Of a longer table, the bad and the rare outcomes, since those are the ones that somebody has to look at."""
        if self.field is None or len(self.rows) <= count:
            return self.rows[:count]
        field = self.field
        return sorted(self.rows, key=lambda row: (row[field] not in BAD_OUTCOMES, self.tally[row[field]]))[:count]


def alarm(tally: Counter[str], total: int) -> str | None:
    """One sentence, if any item failed or has an unknown outcome."""
    failed, unknown = tally["failed"], tally["unknown"]
    items = f"{total:,} item{'s' * (total != 1)}"
    if failed and unknown:
        return f"{failed:,} of {items} failed, and the outcome of {unknown:,} is unknown."
    if unknown:
        return f"The outcome of {unknown:,} of {items} is unknown."
    if failed > 1 and failed == total:
        return f"All {items} failed."
    return f"{failed:,} of {items} failed." if failed else None


def results_of(output: Any) -> Results:
    """`output` is plain JSON data."""
    fields = output if isinstance(output, dict) else {}
    lines = {name: fields[name] for name in _LINES if _is_lines(fields.get(name))}
    tables = [name for name, value in fields.items() if _is_table(value)]
    table = tables[0] if len(tables) == 1 else "items" if "items" in tables else None
    rows: list[Row] = fields[table] if table is not None else output if _is_table(output) else []
    items = rows or (output if isinstance(output, list) else [])
    outcomes = ("failed" if _is_failure(item) else item.get("outcome") for item in items if isinstance(item, dict))
    bad = Counter(outcome for outcome in outcomes if outcome in BAD_OUTCOMES)
    if field := outcome_field(rows):
        rows = [{field: "failed"} | row if _is_failure(row) else row for row in rows]
    tally = Counter(row[field] for row in rows) if field else Counter()
    others = {name: value for name, value in fields.items() if name != table and name not in lines}
    return Results(rows, field, tally, others, lines.get("summary", []), lines.get("warnings", []), bad, len(items))


def outcome_field(rows: list[Row]) -> str | None:
    good = [row for row in rows if not _is_failure(row)]
    named = (name for name in _OUTCOME_FIELDS if good and all(isinstance(row.get(name), str) for row in good))
    return next(named, None)


def _is_lines(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(line, str) for line in value)


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) and row for row in value)


def _is_failure(row: Row) -> bool:
    """Whether this is what `return_exceptions=True` leaves in place of an item."""
    return row.keys() == {"error"}
