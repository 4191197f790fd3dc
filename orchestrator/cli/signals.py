"""`orchestrator signal` and `orchestrator signals`."""

from typing import Annotated

import typer

from orchestrator.cli import hints, inputs
from orchestrator.cli.connection import connect
from orchestrator.cli.options import TABLE_ROWS, AsJson, By, login_name
from orchestrator.cli.terminal import brief, moment, print_json, print_table, remark, say
from orchestrator.errors import WorkflowDataError


def register(app: typer.Typer) -> None:
    app.command()(signal)
    group = typer.Typer()
    group.callback(invoke_without_command=True)(listing)
    group.command()(drop)
    app.add_typer(group, name="signals")


def signal(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The signal's name.", show_default=False)],
    value: Annotated[str, typer.Argument(metavar="JSON", help="Its value; - reads it in.")] = "null",
    key: Annotated[str | None, typer.Option("--key", metavar="KEY", help="The key that a run waits under.")] = None,
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="In place of --key: use this run's id.")] = None,
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="A repeat with this id does nothing.")] = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Send a signal. It is kept until a run waits for it."""
    if (key is None) == (run_id is None):
        raise WorkflowDataError("Say whom the signal is for, with either --key or --run-id.")
    data = inputs.parse(inputs.read(value, "The value"), "The value")
    with connect() as connection:
        if key is not None:
            stored = connection.client.signal(name, data, key=key, id=id, by=by or login_name())
        else:
            stored = connection.client.run(str(run_id)).signal(name, data, id=id, by=by or login_name())
        if as_json:
            return print_json({"stored": stored})
        say("The signal is stored." if stored else "A signal with this name, key and id came before. Nothing changed.")
        if not connection.views.workers():
            remark(hints.no_worker())


def listing(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="Print at most N.")] = TABLE_ROWS,
    offset: Annotated[int, typer.Option(min=0, max=10**9, metavar="N", help="Skip the newest N.")] = 0,
    as_json: AsJson = False,
) -> None:
    """List the signals that no run has taken, newest first."""
    if context.invoked_subcommand:
        return
    from orchestrator.client import signals

    with connect() as connection:
        found = signals.untaken(connection.views, offset, limit + 1)
    if as_json:
        print_json([signal.model_dump(mode="json") for signal in found[:limit]])
    elif found:
        rows = ([str(s.number), s.name, s.key, moment(s.sent_at), s.sent_by or "", brief(s.value, 60)] for s in found)
        print_table(["NUMBER", "NAME", "KEY", "SENT", "BY", "VALUE"], list(rows)[:limit])
    else:
        say("No signal is waiting to be taken.")
    if found[limit:]:
        remark(f"There are older signals. --offset {offset + limit} shows them.")


def drop(
    numbers: Annotated[list[int], typer.Argument(help="As `orchestrator signals` lists them.", show_default=False)],
    by: By = None,
) -> None:
    """Delete untaken signals for good."""
    with connect() as connection:
        for number in dict.fromkeys(numbers):
            connection.client.drop_signal(number, by=by or login_name())
            say(f"Dropped {number}.")
