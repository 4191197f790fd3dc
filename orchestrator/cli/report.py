"""What `run` prints at the end."""

import json
from collections import Counter
from typing import Any

from orchestrator.batchfiles.results import Results, Row, results_of
from orchestrator.cli import hints
from orchestrator.cli.connection import Connection
from orchestrator.cli.terminal import (
    brief,
    command,
    one_line,
    print_json,
    print_table,
    remark,
    say,
    status_style,
)
from orchestrator.client.batches import Batches
from orchestrator.client.models import RunInfo
from orchestrator.values.durations import duration

ROWS = 20
_COLUMNS = 6
_LINES = 60
_MOST_TALLIED = 50_000
_SAYS_NOTHING = ("running", "waiting", "completed")


def print_outcome(connection: Connection, info: RunInfo) -> None:
    for warning in info.warnings[:ROWS]:
        remark(f"Warning: {warning}", "yellow")
    if info.status == "waiting":
        print_so_far(connection, info)
        hints.print_how_to_go_on(connection, info)
    elif info.status == "completed":
        _print_heading(info)
        _print_output(info, results_for(connection, info))
    else:
        _print_heading(info)
        if info.error:
            remark(info.error, "red")
        remark(f"  See where:  {hints.about('show', info.id)}")
        if info.undone:
            remark(f"  Steps undone: {info.undone:,}")
        if info.status != "cancelled" and connection.views.can_be_retried(info.id):
            remark(f"  Once the cause is mended, go on from there:  {hints.about('retry', info.id)}")
            if not connection.embedded:
                remark("  If you change the code, restart the workers first.")


def results_for(connection: Connection, info: RunInfo) -> Results:
    return results_of(info.output, connection.views.display(info.flow))


def print_as_json(connection: Connection, info: RunInfo) -> None:
    print_json(info.model_dump(mode="json"))
    print_warnings(results_for(connection, info))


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
    if views.record(info.id)[0].get("widest", 0) > _MOST_TALLIED:
        return
    batch = Batches(views).of(info.id, views.flow(info.flow))
    if batch and any(total.outcome not in _SAYS_NOTHING for total in batch.totals):
        say()
        _print_tally("outcome so far", Counter({total.outcome: total.count for total in batch.totals}))
        _print_alarm(batch.alarm)


def _print_output(info: RunInfo, results: Results) -> None:
    if results.rows:
        print_rows(results.first(ROWS), len(results.rows), hints.about("export", info.id))
        for name, value in results.details.items():
            say(f"{one_line(name)}: {brief(value, 500)}")
        if results.field:
            say()
            _print_tally(results.field, results.tally)
    elif info.output is not None:
        rest = results.others if results.summary or results.warnings else info.output
        print_value(rest, command("run", info.flow, "--run-id", info.id, "--json"))
    print_lines(results)


def print_lines(results: Results) -> None:
    """What the output says to people. It comes last, where it is seen."""
    if results.summary:
        say()
    for line in results.summary[:_LINES]:
        say(one_line(line))
    print_warnings(results)


def print_warnings(results: Results) -> None:
    for warning in results.warnings[:_LINES]:
        remark(f"Warning: {one_line(warning)}", "yellow")
    _print_alarm(results.alarm)


def _print_alarm(text: str | None) -> None:
    if text:
        remark(f"\nWARNING: {text}", "bold red")


def print_value(value: Any, whole: str | None) -> None:
    """`whole` is the command that prints all of it."""
    lines = (value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)).split("\n")
    say("\n".join(lines[:_LINES]))
    if len(lines) > _LINES:
        say(f"… and {len(lines) - _LINES:,} more lines: {whole or 'add --json'}")


def print_rows(shown: list[Row], total: int, whole: str | None) -> None:
    names = list(dict.fromkeys(name for row in sorted(shown, key=lambda row: "error" in row) for name in row))
    say()
    print_table(
        [name.upper() for name in names[:_COLUMNS]],
        (["" if row.get(name) is None else brief(row[name], 70) for name in names[:_COLUMNS]] for row in shown),
    )
    if total > len(shown) or len(names) > _COLUMNS:
        cut = f"{total:,} rows" if total > len(shown) else "columns"
        say(f"… all {cut} in full: {whole or 'add --json'}")


def _print_tally(heading: str, tally: Counter[str]) -> None:
    counts = [*tally.most_common(ROWS), ("total", tally.total())]
    width = len(f"{tally.total():,}")
    print_table([heading.upper(), "COUNT"], ([brief(name, 40), f"{n:>{max(width, 5)},}"] for name, n in counts))
