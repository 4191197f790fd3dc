"""`orchestrator parked`: starts and signals that workers refused."""

import datetime as dt
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import terminal
from orchestrator.cli.connection import connect
from orchestrator.errors import OrchestratorError

if TYPE_CHECKING:
    from orchestrator.store.connection import Store
    from orchestrator.store.parked import Parked

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Ids = Annotated[list[str] | None, typer.Argument(help="Ids, as `orchestrator parked` lists them.", show_default=False)]
Every = Annotated[bool, typer.Option("--all", help="Every parked message.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True)(listing)
    for command in (show, resend, drop):
        group.command()(command)
    app.add_typer(group, name="parked")


def listing(context: typer.Context, as_json: AsJson = False) -> None:
    """List the starts and signals that workers refused, with the reasons."""
    if context.invoked_subcommand:
        return
    from orchestrator.store import parked

    with connect() as connection:
        entries = parked.entries(connection.store)
    if as_json:
        terminal.print_json([_plain(entry) for entry in entries])
    elif entries:
        rows = ([e.id, terminal.moment(e.at / 1000), e.flow or "", e.run_id or "", e.reason] for e in entries)
        terminal.print_table(["ID", "PARKED", "FLOW", "RUN", "REASON"], rows)
    else:
        terminal.remark("No message is parked.")


def show(id: Annotated[str, typer.Argument(help="An id, as `orchestrator parked` lists it.")]) -> None:
    """Print a message as it arrived. Nothing in it is masked."""
    from orchestrator.store import parked

    with connect() as connection:
        message = parked.message(connection.store, id)
    if sys.stdout.isatty():
        terminal.say(message.decode(errors="backslashreplace"))
    else:
        sys.stdout.buffer.write(message)


def resend(ids: Ids = None, every: Every = False, as_json: AsJson = False) -> None:
    """Try messages again, as after deploying their flow. Exits with 1 if any stays parked."""
    from orchestrator.store import parked
    from orchestrator.worker.celery.start_message import start_or_park

    started, refused = [], []
    with connect() as connection:
        store = connection.store
        for id in _chosen(store, ids, every):
            if entry := start_or_park(store, connection.settings, parked.message(store, id)):
                refused.append(entry)
            else:
                parked.drop(store, id)
                started.append(id)
    if as_json:
        terminal.print_json({"started": started, "parked": [_plain(entry) for entry in refused]})
    else:
        terminal.say(f"Started: {len(started)}. Still parked: {len(refused)}.")
        for entry in refused:
            terminal.say(f"{entry.id}  {terminal.one_line(entry.reason)}")
    raise typer.Exit(1 if refused else 0)


def drop(ids: Ids = None, every: Every = False) -> None:
    """Delete messages for good."""
    from orchestrator.store import parked

    with connect() as connection:
        chosen = _chosen(connection.store, ids, every)
        for id in chosen:
            parked.drop(connection.store, id)
    terminal.say(f"Dropped: {len(chosen)}.")


def _chosen(store: "Store", ids: list[str] | None, every: bool) -> list[str]:
    from orchestrator.store import parked

    if bool(ids) == every:
        raise OrchestratorError("Give either the ids of parked messages or --all.")
    if not ids:
        return [entry.id for entry in parked.entries(store)]
    parked.check(store, ids)
    return list(dict.fromkeys(ids))


def _plain(entry: "Parked") -> dict[str, Any]:
    at = dt.datetime.fromtimestamp(entry.at / 1000, dt.UTC).isoformat().replace("+00:00", "Z")
    return {
        "id": entry.id,
        "parked_at": at,
        "flow": entry.flow,
        "run_id": entry.run_id,
        "reason": entry.reason,
        "bytes": entry.size,
    }
