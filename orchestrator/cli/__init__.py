"""The `orchestrator` command. Each module registers its commands, and imports what they need only when they run."""

import sys

import typer

from orchestrator.cli import worker
from orchestrator.errors import OrchestratorError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def about() -> None:
    """Durable workflows in plain Python, on Celery and Redis."""


worker.register(app)


def main() -> None:
    try:
        app()
    except OrchestratorError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
