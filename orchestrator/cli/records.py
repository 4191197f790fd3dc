"""The commands on the record: `find`, `erase` and `archive`."""

import dataclasses
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from orchestrator.cli import hints
from orchestrator.cli.connection import connect
from orchestrator.cli.filters import confirm
from orchestrator.cli.options import TABLE_ROWS, AsJson, By, RunId, login_name
from orchestrator.cli.terminal import (
    brief,
    moment,
    one_line,
    print_json,
    remark,
    say,
    say_parts,
    status_style,
)
from orchestrator.errors import ConflictError
from orchestrator.values.durations import duration

if TYPE_CHECKING:
    from orchestrator.client.models import Decision, FoundExecution, Listing, Story

T = TypeVar("T")
_VALUE_WIDTH = 400


def register(app: typer.Typer) -> None:
    app.command()(find)
    app.command()(erase)
    group = typer.Typer()
    group.callback(invoke_without_command=True)(archive_status)
    group.command()(stop)
    app.add_typer(group, name="archive")


def first(read: Callable[[str | None, int], "Listing[T]"], limit: int | None, as_json: bool) -> tuple[list[T], bool]:
    """What --limit allows of a list, and whether there is more. It says if something is left out."""
    missing = set[str]()

    def every() -> Iterator[T]:
        cursor = None
        while True:
            page = read(cursor, 500 if as_json else TABLE_ROWS + 1)
            missing.update([page.missing] if page.missing else [])
            yield from page.items
            if not (cursor := page.next):
                return

    found = every()
    shown = list(islice(found, limit or (None if as_json else TABLE_ROWS)))
    more = next(found, None) is not None
    for reason in missing:
        remark(reason, "yellow")
    return shown, more


def find(
    labels: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...", help="Labels, such as order=ORD-7.")],
    limit: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="Executions, and runs.")] = TABLE_ROWS,
    full: Annotated[bool, typer.Option("--full", help="Whole values.")] = False,
    as_json: AsJson = False,
) -> None:
    """Tell the story of a label: each run that has it, what its steps gave, and who answered what they asked."""
    from orchestrator.client.story import story
    from orchestrator.values.labels import parse_labels

    wanted = parse_labels(labels)
    with connect() as connection:
        found = story(connection.views, wanted, None, limit)
    if found.missing:
        remark(found.missing, "yellow")
    if as_json:
        return print_json(found.model_dump(mode="json"))
    if not found.runs:
        return say(f"Nothing has {'that label' if len(wanted) == 1 else 'all of those labels'}.")
    _print_story(found, None if full else _VALUE_WIDTH)
    if found.next or found.more_runs:
        remark("There is more, further back. Raise --limit to see it.")


def _print_story(story: "Story", width: int | None) -> None:
    from orchestrator.client.story import chapters

    for number, (run, steps) in enumerate(chapters(story)):
        if number:
            say()
        by = f" by {run.started_by}" if run.started_by else ""
        say_parts(
            (f"{one_line(run.flow)}  {run.id}  ", "bold"),
            (run.status, status_style(run.status)),
            (f"  started {moment(run.started_at)}{by}{'; archived' * run.archived}", "dim"),
        )
        if run.labels:
            say(f"  {_labels(run.labels)}", "dim")
        for x, decisions in steps:
            _print_step(x, decisions, width)


def _labels(labels: dict[str, str]) -> str:
    return "  ".join(f"{name}={value}" for name, value in sorted(labels.items()))


def _print_step(x: "FoundExecution", decisions: list["Decision"], width: int | None) -> None:
    say_parts(
        (f"  {moment(x.started_at or x.created_at)}  ", "dim"),
        (f"{one_line(x.node)}  ", "bold"),
        (x.status, status_style(x.status)),
        (f"  {_labels(x.labels)}", "dim"),
    )
    for asked in decisions:
        say(f"      asked: {brief(asked.message or asked.node, width)}")
        if asked.status == "answered" and asked.settled_at:
            who = asked.answered_by or ("the deadline" if asked.deadline and asked.deadline <= asked.settled_at else "")
            say(
                f"      answered{who and ' by '}{who} at {moment(asked.settled_at)}: {brief(asked.answer, width)}",
                "green",
            )
        elif asked.status == "open":
            say(f"      open: {hints.answer_command(asked)}", "yellow")
        else:
            say(f"      {asked.status}, with no answer", "dim")
    if x.output is not None:
        say(f"      out: {brief(x.output, width)}")
    if x.error:
        say(f"      error: {brief(x.error, width)}", "red")


def erase(
    run_id: RunId,
    shared_state: Annotated[
        bool, typer.Option("--shared-state", help="Also its session's and its user's state, which other runs use.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Remove an ended run's data from everywhere, for good. Who did what, and when, stays in the audit log."""
    from orchestrator.client import erasure

    with connect() as connection:
        confirm(f"Erase the data of the run {run_id!r}? That cannot be undone.", yes)
        erased = erasure.erase(connection.views, run_id, by or login_name(), shared_state)
    if as_json:
        return print_json(erased.model_dump(mode="json"))
    say(f"The run {run_id} is erased.")
    for text in erased.remaining:
        say(text, "yellow")


def archive_status(context: typer.Context, as_json: AsJson = False) -> None:
    """Say how far behind the archive is, or stop using it."""
    if context.invoked_subcommand:
        return None
    from orchestrator.store import archiving

    with connect() as connection:
        backlog = archiving.backlog(connection.store)
    if as_json:
        return print_json(backlog and dataclasses.asdict(backlog))
    if backlog is None:
        return say("There is no archive. Workers begin one when they have ORCHESTRATOR_ARCHIVE_URL.")
    say(
        f"The archive is {duration(backlog.seconds)} behind: {backlog}."
        if backlog.owes
        else "The archive has everything."
    )
    if backlog.owes and connection.embedded and not backlog.served:
        say("It catches up when a worker next runs.")
    elif backlog.cause and (backlog.served or not connection.embedded):
        say(backlog.cause, "yellow")


def stop(yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False, by: By = None) -> None:
    """Let runs expire again without being archived. First take ORCHESTRATOR_ARCHIVE_URL from every worker."""
    from orchestrator.store import archiving
    from orchestrator.store.protocol import commands
    from orchestrator.values.names import check_name

    check_name(by, "by")
    with connect() as connection:
        backlog = archiving.backlog(connection.store)
        if backlog and backlog.served:
            raise ConflictError("A worker still has the archive. Restart it without ORCHESTRATOR_ARCHIVE_URL.")
        if backlog:
            confirm(f"Stop the archive? It lacks {backlog}, and those runs will expire.", yes)
        while connection.store.call(commands.StopArchive(by=by or login_name()))[0]["more"]:
            pass
    say("Runs expire without being archived.")
