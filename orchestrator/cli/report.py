"""What `run` prints at the end."""

import json
from collections import Counter
from typing import Any

from orchestrator.cli import hints
from orchestrator.cli.connection import Connection
from orchestrator.cli.terminal import brief, command, duration, one_line, print_table, remark, say, status_style
from orchestrator.client.models import RunInfo

Row = dict[str, Any]

_OUTCOME_FIELDS = ("outcome", "decision", "status")
_ROWS = 20
_COLUMNS = 6
_LINES = 60
_MOST_TALLIED = 50_000


def print_outcome(connection: Connection, info: RunInfo) -> None:
    for warning in info.warnings[:_ROWS]:
        remark(f"Warning: {warning}", "yellow")
    if info.status == "waiting":
        print_so_far(connection, info)
        say()
        hints.print_how_to_answer(connection, info)
    elif info.status == "completed":
        _print_heading(info)
        _print_output(info)
    else:
        _print_heading(info)
        if info.error:
            remark(info.error, "red")
        remark(f"  See where:  {hints.about('show', info.id)}")
        if info.status != "cancelled":
            remark(f"  Once the cause is mended, go on from there:  {hints.about('retry', info.id)}")
            if not connection.embedded:
                remark("  If you change the code, restart the workers first.")


def _print_heading(info: RunInfo) -> None:
    done, total = info.executions.done, info.executions.total
    if info.status == "completed" and info.ended_at:
        took = duration((info.ended_at - info.started_at).total_seconds())
        text = f"completed: {total:,} step{'s' * (total != 1)} in {took}"
    else:
        text = f"{'failed' if info.status == 'failed' else f'is {info.status}'}: {done:,} of {total:,} steps ended"
    say(f"\n{one_line(info.flow)} {text}", f"bold {status_style(info.status)}")


def print_so_far(connection: Connection, info: RunInfo) -> None:
    """A batch has no output until its last item is done, so this counts the outcomes that its nodes have given."""
    _print_heading(info)
    views = connection.views
    batch, items = views.record(info.id)[0].get("batch"), views.items(info.id)
    if not batch or not items or items.total > _MOST_TALLIED:
        return
    tally: Counter[str] = Counter()
    named = False
    for offset in range(0, items.total, 1000):
        for child in views.children(info.id, batch, offset, 1000, longest=10_000):
            if isinstance(child.output, dict) and (field := _outcome_field([child.output])):
                named = True
                tally[child.output[field]] += 1
            elif child.status in ("failed", "waiting"):
                tally[child.status] += 1
    if named:
        say()
        _print_tally("outcome so far", tally)


def _print_output(info: RunInfo) -> None:
    rows, others = _split(info.output)
    if rows:
        return _print_rows(info, rows, others)
    if info.output is None:
        return
    text = info.output if isinstance(info.output, str) else json.dumps(info.output, indent=2, ensure_ascii=False)
    lines = text.split("\n")
    say("\n".join(lines[:_LINES]))
    if len(lines) > _LINES:
        say(f"… and {len(lines) - _LINES:,} more lines: {command('run', info.flow, '--run-id', info.id, '--json')}")


def _split(output: Any) -> tuple[list[Row], Row]:
    """The rows of a batch-like output, and its other fields."""
    if _is_table(output):
        return output, {}
    tables = [name for name, value in output.items() if _is_table(value)] if isinstance(output, dict) else []
    if len(tables) != 1:
        return [], {}
    return output[tables[0]], {name: value for name, value in output.items() if name != tables[0]}


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) and row for row in value)


def _outcome_field(rows: list[Row]) -> str | None:
    good = [row for row in rows if not _is_failure(row)]
    named = (name for name in _OUTCOME_FIELDS if good and all(isinstance(row.get(name), str) for row in good))
    return next(named, None)


def _is_failure(row: Row) -> bool:
    """Whether this is what `return_exceptions=True` leaves in place of an item."""
    return row.keys() == {"error"}


def _print_rows(info: RunInfo, rows: list[Row], others: Row) -> None:
    field = _outcome_field(rows)
    if field:
        rows = [{field: "failed"} | row if _is_failure(row) else row for row in rows]
    tally = Counter(row[field] for row in rows) if field else Counter()
    shown = rows[:_ROWS]
    if field and len(rows) > _ROWS:
        # The rare outcomes are the ones that somebody has to look at.
        shown = sorted(rows, key=lambda row: (row[field] != "failed", tally[row[field]]))[:_ROWS]
    names = list(dict.fromkeys(name for row in sorted(shown, key=lambda row: "error" in row) for name in row))
    say()
    print_table(
        [name.upper() for name in names[:_COLUMNS]],
        (["" if row.get(name) is None else brief(row[name], 70) for name in names[:_COLUMNS]] for row in shown),
    )
    if len(rows) > _ROWS or len(names) > _COLUMNS:
        cut = f"{len(rows):,} rows" if len(rows) > _ROWS else "columns"
        say(f"… all {cut} in full: {hints.about('export', info.id)}")
    for name, value in others.items():
        if value != tally:
            say(f"{one_line(name)}: {brief(value, 500)}")
    if field:
        say()
        _print_tally(field, tally)


def _print_tally(heading: str, tally: Counter[str]) -> None:
    counts = [*tally.most_common(_ROWS), ("total", tally.total())]
    width = len(f"{tally.total():,}")
    print_table([heading.upper(), "COUNT"], ([brief(name, 40), f"{n:>{max(width, 5)},}"] for name, n in counts))
