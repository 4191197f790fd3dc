"""`limits` and its subcommands."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.code import load_catalog
from orchestrator.cli.connection import Connection, connect
from orchestrator.cli.options import AsJson, By, login_name
from orchestrator.cli.terminal import command, print_json, print_table, remark, say
from orchestrator.errors import OrchestratorError

if TYPE_CHECKING:
    from orchestrator.client.models import LimitInfo

Name = Annotated[str, typer.Argument(metavar="LIMIT", help="The limit's name.", show_default=False)]


def register(app: typer.Typer) -> None:
    group = typer.Typer()
    group.callback(invoke_without_command=True)(limits)
    for name, action in (("set", set_limit), ("pause", pause), ("resume", resume), ("reset", reset)):
        group.command(name)(action)
    app.add_typer(group, name="limits")


@contextlib.contextmanager
def _connect() -> Iterator[Connection]:
    with connect() as connection:
        if connection.embedded and not connection.views.workers():  # Workers come and go with the commands here.
            from orchestrator.store.limits import reconcile

            with contextlib.suppress(OrchestratorError):
                reconcile(connection.store, [{"limits": load_catalog(connection.settings).limits}])
        yield connection


def limits(context: typer.Context, as_json: AsJson = False) -> None:
    """List the limits with what runs and waits, or change one."""
    if context.invoked_subcommand:
        return
    with _connect() as connection:
        found = connection.client.limits()
    if as_json:
        print_json([limit.model_dump(mode="json") for limit in found])
    elif found:
        _print(found)
    else:
        say("No worker has declared a limit.")


def _print(found: list["LimitInfo"]) -> None:
    print_table(
        ["LIMIT", "ALLOWS", "RUNNING", "WAITING", "STATE"],
        ([x.name, x.allows(), f"{x.running:,}", f"{x.waiting:,}", _state(x)] for x in found),
    )


def _state(limit: "LimitInfo") -> str:
    declared = limit.declared and limit.declared.allows()
    changed = f"changed from {declared}" if declared and declared != limit.allows() else ""
    return ", ".join(filter(None, ["paused" if limit.paused else "", changed])) or ("set" if limit.changed else "")


def set_limit(
    name: Name,
    rate: Annotated[float | None, typer.Option(metavar="N", help="The most that may begin in a period.")] = None,
    per: Annotated[float | None, typer.Option(metavar="SECONDS", help="That period.")] = None,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="The most that may run at once.")] = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Change a limit at once, whatever the code declares, until it is reset."""
    with _connect() as connection:
        connection.client.set_limit(name, rate=rate, per=per, concurrency=concurrency, by=by or login_name())
        _report(connection, name, as_json)


def pause(name: Name, by: By = None, as_json: AsJson = False) -> None:
    """Let no node under a limit begin. Those that are running finish."""
    with _connect() as connection:
        connection.client.set_limit(name, paused=True, by=by or login_name())
        _report(connection, name, as_json)
    if not as_json:
        remark(f"To go on: {command('limits', 'resume', name)}")


def resume(name: Name, by: By = None, as_json: AsJson = False) -> None:
    """End a limit's pause."""
    with _connect() as connection:
        connection.client.set_limit(name, paused=False, by=by or login_name())
        _report(connection, name, as_json)


def reset(name: Name, by: By = None, as_json: AsJson = False) -> None:
    """Go back to what the code declares. That ends a pause too."""
    with _connect() as connection:
        connection.client.reset_limit(name, by=by or login_name())
        _report(connection, name, as_json)


def _report(connection: Connection, name: str, as_json: bool) -> None:
    found = [limit for limit in connection.client.limits() if limit.name == name]
    if as_json:
        print_json(found[0].model_dump(mode="json") if found else None)
    elif found:
        _print(found)
    else:
        say(f"No worker declares the limit {name}, and nothing is set for it.")
