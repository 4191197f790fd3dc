"""The commands on runs that exist: `list`, `show`, `cancel`, `retry`, `pause`, `resume` and `export`."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import filters, hints
from orchestrator.cli.connection import Connection, connect
from orchestrator.cli.options import AsJson, By, Limit, RunId, login_name
from orchestrator.cli.records import first
from orchestrator.cli.terminal import (
    brief,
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
from orchestrator.values.durations import duration

if TYPE_CHECKING:
    from orchestrator.client.bulk import Change
    from orchestrator.client.client import Run
    from orchestrator.client.models import RunInfo, RunSummary
    from orchestrator.client.search import RunFilter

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


StatusFilter = Annotated[Status | None, typer.Option(help="Only runs with this status.")]
OneRun = Annotated[str | None, typer.Argument(metavar="[RUN_ID]", help="The run's id. Filters pick many instead.")]


class TableFormat(StrEnum):
    csv = "csv"
    json = "json"


def register(app: typer.Typer) -> None:
    app.command("list")(list_runs)
    for command in (show, cancel, retry, export):
        app.command()(command)
    app.command("pause")(pause_run)
    app.command("resume")(resume_run)


def list_runs(
    status: StatusFilter = None,
    flow: filters.Flow = None,
    label: filters.Labels = None,
    since: filters.Since = None,
    until: filters.Until = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from orchestrator.client import search

    wanted = search.RunFilter.parse(flow, status, label or (), since, until)
    with connect() as connection:
        shown, more = first(lambda *page: search.runs(connection.views, wanted, *page), limit, as_json)
    if as_json:
        return print_json([run.model_dump(mode="json") for run in shown])
    if not shown:
        return say("No run matches." if wanted else "There are no runs.")
    print_table(
        ["RUN", "FLOW", "STATUS", "STEPS", "REQUESTS", "STARTED", "TOOK"],
        (
            [r.id, r.flow, _status(r), _steps(r), str(r.open_requests or ""), moment(r.started_at), _took(r)]
            for r in shown
        ),
    )
    if more:
        remark("There are older runs. Raise --limit to see them.")


def _status(run: "RunSummary") -> str:
    return f"{run.status}, paused" if run.paused else run.status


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
    from orchestrator.cli.report import print_lines, results_for
    from orchestrator.cli.tree import print_tree, read_tree

    with connect() as connection:
        info = connection.views.info(run_id)
        longest = None if full or as_json else _LONGEST_VALUE
        tree = read_tree(connection.views, run_id, node, offset or 0 if info.archived else offset, limit, longest)
        undoing = node == "root" and connection.views.undoing(run_id)
        undo_tree = read_tree(connection.views, run_id, undoing.id, None, limit, longest) if undoing else None
        if as_json:
            trees = {"tree": tree.as_json(), "undo_tree": undo_tree and undo_tree.as_json()}
            return print_json(info.model_dump(mode="json") | trees)
        _print_head(info, full)
        print_tree(run_id, tree, None if full else _VALUE_WIDTH)
        if undo_tree:
            print_tree(run_id, undo_tree, None if full else _VALUE_WIDTH)
        print_lines(results_for(connection, info))
        hints.print_how_to_go_on(connection, info)
        hints.note_if_idle(connection, info)


def _print_head(info: "RunInfo", full: bool) -> None:
    say_parts((f"{one_line(info.flow)}  {info.id}  ", "bold"), (info.status, status_style(info.status)))
    by = f" by {info.started_by}" if info.started_by else ""
    say(
        f"Started {moment(info.started_at)}{by}; {_steps(info)} steps" + (f" in {_took(info)}" if info.ended_at else "")
    )
    if info.priority != "normal":
        say(f"Priority: {info.priority}")
    if info.paused:
        say(hints.paused(info.id), "yellow")
    if info.labels:
        say(f"Labels: {brief(info.labels, None)}")
    if info.erased_at:
        say(f"Its data was erased at {moment(info.erased_at)}.", "yellow")
    elif info.archived:
        say("This is the archive's copy, which has only the executions with labels.", "dim")
    if info.starts_at:
        say(f"Set to begin at {moment(info.starts_at)}")
    if info.undoing or info.undone:
        say(f"Steps undone{' so far' if info.undoing else ''}: {info.undone:,}", "yellow")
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


def cancel(
    run_id: OneRun = None,
    status: StatusFilter = None,
    flow: filters.Flow = None,
    label: filters.Labels = None,
    since: filters.Since = None,
    until: filters.Until = None,
    yes: filters.Yes = False,
    by: By = None,
    undo: Annotated[bool, typer.Option("--undo", help="First undo the steps that have an undo.")] = False,
    as_json: AsJson = False,
) -> None:
    """Cancel an open run, or all that the filters pick. Without --undo, what they have done stays done."""
    picked = filters.picked(run_id, flow, status, label, since, until)
    _change("cancel", lambda run: run.cancel(by=by or login_name(), undo=undo), picked, yes, as_json)


def retry(
    run_id: OneRun = None,
    status: StatusFilter = None,
    flow: filters.Flow = None,
    label: filters.Labels = None,
    since: filters.Since = None,
    until: filters.Until = None,
    yes: filters.Yes = False,
    by: By = None,
    as_json: AsJson = False,
    items: Annotated[
        bool, typer.Option("--items", help="Start a new run with a completed batch's failed items.")
    ] = False,
) -> None:
    """Go on with a failed or stuck run, or all that the filters pick, keeping all that finished."""
    picked = filters.picked(run_id, flow, status, label, since, until)
    if items:
        if not isinstance(picked, str):
            raise ConflictError("--items takes one run. Give its id, and no filter.")
        with connect() as connection:
            again = connection.client.run(picked).retry_items(by=by or login_name())
            return _report_change(connection, again.id, as_json)
    _change("retry", lambda run: run.retry(by=by or login_name()), picked, yes, as_json)


def _change(
    change: "Change", act: Callable[["Run"], None], picked: "str | RunFilter", yes: bool, as_json: bool
) -> None:
    with connect() as connection:
        if isinstance(picked, str):
            act(connection.client.run(picked))
            _report_change(connection, picked, as_json)
        else:
            filters.change_all(connection, change, picked, lambda id: act(connection.client.run(id)), yes, as_json)


def _report_change(connection: Connection, run_id: str, as_json: bool) -> None:
    run = connection.views.summary(run_id)
    if as_json:
        print_json(connection.views.info(run_id).model_dump(mode="json"))
    else:
        say(f"The run {run_id} is {'being undone' if run.undoing else _status(run)}.")
    hints.note_if_idle(connection, run)


def export(
    run_id: RunId,
    format: Annotated[TableFormat | None, typer.Option(show_default="csv, or json for a .json file")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    items: Annotated[bool, typer.Option("--items", help="A batch's items as they stand, in any status.")] = False,
) -> None:
    """Write a completed run's results as CSV or JSON."""
    from orchestrator import batchfiles
    from orchestrator.client.batches import Batches, no_items

    if as_json and format is TableFormat.csv:
        raise ConflictError("--json and --format csv rule each other out. Leave one out.")
    suffix = output.suffix.lower() if output else ""
    if format is None and suffix in (".xlsx", ".xls", ".tsv", ".jsonl"):
        raise ConflictError(f"Results are written as CSV or JSON, not {suffix}. Name the file .csv or .json.")
    with connect() as connection:
        info = connection.views.info(run_id)
        batch = Batches(connection.views).of(run_id, connection.views.flow(info.flow)) if items else None
    if items and not batch:
        raise no_items(run_id)
    if info.erased_at:
        raise ConflictError(f"The run {run_id!r} has been erased, so it has no results.")
    if info.status != "completed" and not batch:
        raise ConflictError(
            f"The run {run_id!r} is {info.status}, and only a completed run has results. "
            f"See how it stands: {hints.about('show', run_id)}"
        )
    wants_json = as_json or format is TableFormat.json or (format is None and suffix == ".json")
    print_text(
        batchfiles.export(batch.rows(batch.items) if batch else info.output, "json" if wants_json else "csv"), output
    )


def pause_run(run_id: RunId, by: By = None, as_json: AsJson = False) -> None:
    """Let no node of a run begin, until it is resumed. Those that are running finish."""
    with connect() as connection:
        connection.client.run(run_id).pause(by=by or login_name())
        if as_json:
            return print_json(connection.views.info(run_id).model_dump(mode="json"))
        say(hints.paused(run_id))


def resume_run(run_id: RunId, by: By = None, as_json: AsJson = False) -> None:
    """Let a paused run go on."""
    with connect() as connection:
        connection.client.run(run_id).resume(by=by or login_name())
        info = connection.views.info(run_id)
        if as_json:
            print_json(info.model_dump(mode="json"))
        else:
            say(f"The run {run_id} is {info.status}.")
        hints.note_if_idle(connection, info)
