"""`orchestrator worker`."""

from typing import Annotated

import typer


def worker(
    name: Annotated[str | None, typer.Option(help="How Flower and `show` name it.")] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Nodes at once. Default: one per core.")] = None,
    queues: Annotated[str, typer.Option(help="Queues to serve, comma-separated.")] = "orchestrator",
) -> None:
    """Run a Celery worker. Beside Redis, it is all that a deployment needs."""
    from orchestrator.runtime.hashing import fix_hash_seed

    fix_hash_seed()
    from orchestrator.runtime.worker import run_worker

    raise typer.Exit(run_worker(name, concurrency, [queue.strip() for queue in queues.split(",") if queue.strip()]))


def register(app: typer.Typer) -> None:
    app.command()(worker)
