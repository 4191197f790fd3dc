"""A run's output as the commands and pages show it: rows, their outcomes, and lines for people."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from orchestrator.values.display import UNDECLARED, Display

Row = dict[str, Any]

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
    """How many items are "failed", and how many "unknown"."""
    total: int
    display: Display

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
        field, trouble = self.field, self.display._trouble_
        return sorted(self.rows, key=lambda row: (not trouble(row[field]), self.tally[row[field]]))[:count]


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


def results_of(output: Any, display: Display = UNDECLARED) -> Results:
    """`output` is plain JSON data."""
    fields = output if isinstance(output, dict) else {}
    lines = {name: fields[name] for name in _LINES if _is_lines(fields.get(name))}
    tables = [name for name, value in fields.items() if _is_table(value)]
    table = tables[0] if len(tables) == 1 else "items" if "items" in tables else None
    rows: list[Row] = fields[table] if table is not None else output if _is_table(output) else []
    items = rows or (output if isinstance(output, list) else [])
    field = outcome_field(rows, display)
    named = field or display.outcome or "outcome"
    outcomes = ("failed" if is_failure(item) else item.get(named) for item in items if isinstance(item, dict))
    bad = Counter(filter(None, map(display._trouble_, outcomes)))
    if field:
        rows = [{field: "failed"} | row if is_failure(row) else row for row in rows]
    tally = Counter(row[field] for row in rows) if field else Counter()
    others = {name: value for name, value in fields.items() if name != table and name not in lines}
    return Results(
        rows, field, tally, others, lines.get("summary", []), lines.get("warnings", []), bad, len(items), display
    )


def outcome_field(rows: list[Row], display: Display = UNDECLARED) -> str | None:
    good = [row for row in rows if not is_failure(row)]
    names = (display.outcome,) if display.outcome else _OUTCOME_FIELDS
    named = (name for name in names if good and all(isinstance(row.get(name), str) for row in good))
    return next(named, None)


def _is_lines(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(line, str) for line in value)


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) and row for row in value)


def is_failure(row: Row, field: str | None = None) -> bool:
    """Whether this is what `return_exceptions=True` leaves in place of an item."""
    return row.keys() == {"error"} or row == {field: "failed", "error": row.get("error")}
