"""The workers behind `run`: its own on the embedded default, and otherwise whichever the deployment has."""

import os
import sys
import time
import uuid
from collections.abc import Collection
from pathlib import Path

from orchestrator.cli import hints
from orchestrator.cli.connection import Connection
from orchestrator.cli.terminal import command
from orchestrator.client.models import RunSummary
from orchestrator.embedded import Child, Children
from orchestrator.errors import UnavailableError

_FIRST_WORKER_SECONDS = 15
_LOGS_KEPT = 20


class Crew:
    def __init__(self, connection: Connection, run: RunSummary, concurrency: int) -> None:
        self._connection, self._run = connection, run
        self._children = Children()
        self._name = f"run-{os.getpid()}-{uuid.uuid4().hex[:4]}"
        self._own: Child | None = None
        self._deadline: float | None = time.monotonic() + _FIRST_WORKER_SECONDS
        self.ready = not connection.embedded
        """False until the command's own worker takes work."""
        if connection.embedded:
            # -P keeps a user's file such as celery.py from standing in for a library.
            worker = [sys.executable, "-P", "-m", "orchestrator", "worker", "--name", self._name]
            log = _new_log(connection.settings.data_dir.expanduser() / "logs", self._name)
            self._own = self._children.start("worker", [*worker, "--concurrency", str(concurrency)], log=log)

    def shortage(self, queues: Collection[str]) -> str | None:
        """Why work in `queues` cannot move, if it cannot. Raises where waiting longer would not help."""
        workers = self._connection.views.workers()
        if self._own:
            if self._own.exit_code is not None:
                raise UnavailableError(
                    f"The worker stopped. Its log, {self._own.log}, ends:\n{self._own.last_words(5)}\n"
                    f"Mend that, then carry the run on: {hints.carry_on(self._run)}"
                )
            self.ready = self.ready or any(self._name in worker.name for worker in workers)
            if not self.ready:
                return None
        if workers:
            self._deadline = None
            unserved = sorted(set(queues).difference(*(worker.queues for worker in workers)))
            if not unserved:
                return None
            remedy = command("worker", "--queues", ",".join(unserved))
            return f"No worker takes the queue {', '.join(unserved)}. Start one: {remedy}"
        if self._own:
            return None
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise UnavailableError(
                f"No worker came within {_FIRST_WORKER_SECONDS} s. The run is kept, and goes on once there is one.\n"
                f"  Start a worker:  {command('worker')}\n"
                f"  Follow the run:  {hints.carry_on(self._run)}"
            )
        return hints.no_worker()

    def close(self) -> None:
        self._children.close()


def _new_log(folder: Path, name: str) -> Path:
    folder.mkdir(mode=0o700, exist_ok=True)
    for old in sorted(folder.glob("*-run-*.log"))[: 1 - _LOGS_KEPT]:
        old.unlink(missing_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}.log"
