"""The commands on runs that exist: `list`, `show`, `cancel`, `retry` and `export`."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import hints
from orchestrator.cli.connection import Connection, connect
from orchestrator.cli.options import TABLE_ROWS, AsJson, By, Limit, RunId, login_name
from orchestrator.cli.terminal import (
    brief,
    duration,
    moment,
    one_line,
    print_json,
    print_table,
    print_text,
    remark,
    say,
    say_parts,
    status_style,
)
from orchestrator.errors import ConflictError

if TYPE_CHECKING:
    from orchestrator.client.models import RunInfo, RunSummary

_VALUE_WIDTH = 100
_LONGEST_VALUE = 20_000
_NOTES = 10


class Status(StrEnum):
    running = "running"
    waiting = "waiting"
    stuck = "stuck"
    completed = "completed"
    failed = "failed"
    cancelled = "cancelled"


class TableFormat(StrEnum):
    csv = "csv"
    json = "json"


def register(app: typer.Typer) -> None:
    app.command("list")(list_runs)
    for command in (show, cancel, retry, export):
        app.command()(command)


def list_runs(
    status: Annotated[Status | None, typer.Option(help="Only runs with this status.")] = None,
    flow: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this flow.")] = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    with connect() as connection:
        found = _runs(connection, status, flow, 500 if as_json else TABLE_ROWS + 1)
        shown = list(islice(found, limit or (None if as_json else TABLE_ROWS)))
        more = next(found, None) is not None
    if as_json:
        return print_json([run.model_dump(mode="json") for run in shown])
    if not shown:
        return say("No run matches." if status or flow else "There are no runs.")
    print_table(
        ["RUN", "FLOW", "STATUS", "STEPS", "REQUESTS", "STARTED", "TOOK"],
        (
            [r.id, r.flow, r.status, _steps(r), str(r.open_requests or ""), moment(r.started_at), _took(r)]
            for r in shown
        ),
    )
    if more:
        remark("There are older runs. Raise --limit to see them.")


def _runs(connection: Connection, status: str | None, flow: str | None, size: int) -> Iterator["RunSummary"]:
    page = connection.views.runs(status, flow, None, size)
    yield from page.items
    while page.next:
        page = connection.views.runs(status, flow, page.next, size)
        yield from page.items


def _steps(run: "RunSummary") -> str:
    return f"{run.executions.done:,}/{run.executions.total:,}"


def _took(run: "RunSummary") -> str:
    return duration((run.ended_at - run.started_at).total_seconds()) if run.ended_at else ""


def show(
    run_id: RunId,
    node: Annotated[str, typer.Option(metavar="ID", help="Begin at this node of the tree.")] = "root",
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Children per node; ten times N in all.")] = 30,
    offset: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Take the first node's children in order, skipping N.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Whole values, workers and tracebacks.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a run as a tree, with inputs, outputs, attempts and times."""
    from orchestrator.batchfiles.results import results_of
    from orchestrator.cli.report import print_lines
    from orchestrator.cli.tree import print_tree, read_tree

    with connect() as connection:
        info = connection.views.info(run_id)
        longest = None if full or as_json else _LONGEST_VALUE
        tree = read_tree(connection.views, run_id, node, offset, limit, longest)
        if as_json:
            return print_json(info.model_dump(mode="json") | {"tree": tree.as_json()})
        _print_head(info, full)
        print_tree(run_id, tree, None if full else _VALUE_WIDTH)
        print_lines(results_of(info.output))
        if info.requests:
            say()
            hints.print_how_to_answer(connection, info)
        hints.note_if_idle(connection, info)


def _print_head(info: "RunInfo", full: bool) -> None:
    say_parts((f"{one_line(info.flow)}  {info.id}  ", "bold"), (info.status, status_style(info.status)))
    by = f" by {info.started_by}" if info.started_by else ""
    say(
        f"Started {moment(info.started_at)}{by}; {_steps(info)} steps" + (f" in {_took(info)}" if info.ended_at else "")
    )
    if info.error:
        say(f"Error: {info.error}", "red")
    for label, fields in (("State", info.state), ("Usage", info.usage)):
        if fields:
            say(f"{label}: {brief(fields, None if full else 500)}")
    for label, notes, style in (("Message", info.messages, None), ("Warning", info.warnings, "yellow")):
        if len(notes) > _NOTES and not full:
            say(f"{len(notes) - _NOTES:,} earlier {label.lower()}s are left out. --full shows them.", "dim")
        for note in notes if full else notes[-_NOTES:]:
            say(f"{label}: {brief(note, None if full else 500)}", style)
    say()


def cancel(run_id: RunId, by: By = None, as_json: AsJson = False) -> None:
    """Cancel an open run. What it has done stays done."""
    with connect() as connection:
        connection.client.run(run_id).cancel(by=by or login_name())
        _report_change(connection, run_id, as_json)


def retry(run_id: RunId, by: By = None, as_json: AsJson = False) -> None:
    """Go on with a failed or stuck run, keeping all that finished."""
    with connect() as connection:
        connection.client.run(run_id).retry(by=by or login_name())
        _report_change(connection, run_id, as_json)


def _report_change(connection: Connection, run_id: str, as_json: bool) -> None:
    run = connection.views.summary(run_id)
    if as_json:
        print_json(connection.views.info(run_id).model_dump(mode="json"))
    else:
        say(f"The run {run_id} is {run.status}.")
    hints.note_if_idle(connection, run)


def export(
    run_id: RunId,
    format: Annotated[TableFormat | None, typer.Option(show_default="csv, or json for a .json file")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
) -> None:
    """Write a completed run's results as CSV or JSON."""
    from orchestrator import batchfiles

    if as_json and format is TableFormat.csv:
        raise ConflictError("--json and --format csv rule each other out. Leave one out.")
    suffix = output.suffix.lower() if output else ""
    if format is None and suffix in (".xlsx", ".xls", ".tsv", ".jsonl"):
        raise ConflictError(f"Results are written as CSV or JSON, not {suffix}. Name the file .csv or .json.")
    with connect() as connection:
        info = connection.views.info(run_id)
    if info.status != "completed":
        raise ConflictError(
            f"The run {run_id!r} is {info.status}, and only a completed run has results. "
            f"See how it stands: {hints.about('show', run_id)}"
        )
    wants_json = as_json or format is TableFormat.json or (format is None and suffix == ".json")
    print_text(batchfiles.export(info.output, "json" if wants_json else "csv"), output)
