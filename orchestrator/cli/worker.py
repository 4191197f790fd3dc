"""`orchestrator worker`."""

import os
from typing import Annotated

import typer

from orchestrator.cli.code import loading_errors


def register(app: typer.Typer) -> None:
    app.command()(worker)


def worker(
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="How Flower and `show` name it.")] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many pool processes.", show_default="one per core")
    ] = None,
    queues: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The queues to serve.", show_default="the default and all that nodes name"),
    ] = None,
    in_flight: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="How many async or threaded leaves each process runs at once.",
            show_default="ORCHESTRATOR_IN_FLIGHT, or 1",
        ),
    ] = None,
) -> None:
    """Run a Celery worker.

    Beside Redis, it is all that a deployment needs.
    """
    from orchestrator.worker.hash_seed import fix_hash_seed

    fix_hash_seed()
    if in_flight:
        os.environ["ORCHESTRATOR_IN_FLIGHT"] = str(in_flight)
    from orchestrator.worker.celery.default import shared
    from orchestrator.worker.celery.main import run_worker

    with loading_errors():
        _ = shared.catalog
    served = [queue.strip() for queue in (queues or "").split(",") if queue.strip()]
    raise typer.Exit(run_worker(name, concurrency, served))
