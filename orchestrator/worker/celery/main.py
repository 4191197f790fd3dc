"""Run a worker in this process."""

import logging
import os
import socket
from collections.abc import Sequence

from orchestrator.worker.celery.default import app, shared


def run_worker(name: str | None, concurrency: int | None, queues: Sequence[str]) -> int:
    """Gives the exit code. Errors in the settings or the flows are raised before Celery starts."""
    _ = shared.catalog, shared.store
    name = name or f"worker-{os.getpid()}"
    for chatty in ("celery.app.trace", "celery.worker.strategy"):  # Two lines for every node.
        logging.getLogger(chatty).setLevel(logging.WARNING)
    app.log.setup(logging.INFO)
    worker = app.Worker(
        hostname=name if "@" in name else f"{name}@{socket.gethostname()}",
        concurrency=concurrency,
        queues=list(queues) or None,
        loglevel="INFO",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
    )
    worker.start()
    return int(worker.exitcode or 0)
