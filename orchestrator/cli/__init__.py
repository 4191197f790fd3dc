"""The `orchestrator` command. Each module registers its commands, and imports what they need only when they run."""

import io
import sys
from typing import Annotated

import typer

from orchestrator.cli import (
    audit,
    doctor,
    init,
    limits,
    parked,
    questions,
    records,
    runs,
    schedules,
    serve,
    shared_state,
    signals,
    source,
    starting,
    worker,
)
from orchestrator.cli.options import Exit
from orchestrator.cli.terminal import clean
from orchestrator.errors import OrchestratorError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("orchestrator"))
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Durable workflows in plain Python, on Celery and Redis.

    With no ORCHESTRATOR_REDIS_URL set, runs are kept in a private Redis that each command brings up.
    """


for module in (
    init,
    starting,
    runs,
    records,
    audit,
    questions,
    signals,
    schedules,
    limits,
    shared_state,
    source,
    worker,
    serve,
    parked,
    doctor,
):
    module.register(app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every locale has every character of the data.
    try:
        app()
    except OrchestratorError as error:
        print(clean(str(error)), file=sys.stderr)
        sys.exit(Exit.REFUSED)
