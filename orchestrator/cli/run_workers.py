"""The workers behind `run`: its own on the embedded default, and otherwise whichever the deployment has."""

import sys
import time
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path

from orchestrator.cli import hints
from orchestrator.cli.connection import Connection
from orchestrator.cli.terminal import command
from orchestrator.client.models import RunSummary, Worker
from orchestrator.embedded import Child, Children
from orchestrator.errors import UnavailableError
from orchestrator.settings import local_in_flight

_FIRST_WORKER_SECONDS = 15
_LOGS_KEPT = 20


class RunWorkers:
    def __init__(self, connection: Connection, run: RunSummary, concurrency: int) -> None:
        self._connection, self._run, self._concurrency = connection, run, concurrency
        self._children = Children()
        self._names: set[str] = set()
        self._starting: Child | None = None
        self._deadline: float | None = time.monotonic() + _FIRST_WORKER_SECONDS
        if connection.embedded:
            self._start_worker()

    @property
    def ready(self) -> bool:
        """False while a worker of this command's own is starting."""
        return self._starting is None

    def review(self, workers: Sequence[Worker], queues: Collection[str]) -> str | None:
        """Why work in `queues` cannot move, if it cannot. Raises where waiting longer would not help."""
        unserved = ",".join(sorted(set(queues).difference(*(worker.queues for worker in workers))))
        if self._connection.embedded:
            self._tend(workers, unserved)
            return None
        if workers:
            self._deadline = None
            remedy = command("worker", "--queues", unserved)
            return f"No worker takes the queue {unserved}. Start one: {remedy}" if unserved else None
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise UnavailableError(
                f"No worker came within {_FIRST_WORKER_SECONDS} s. The run is kept, and goes on once there is one.\n"
                f"  Start a worker:  {command('worker')}\n"
                f"  Follow the run:  {hints.carry_on(self._run)}"
            )
        return hints.no_worker()

    def _tend(self, workers: Sequence[Worker], unserved: str) -> None:
        for child in self._children.ended():
            raise UnavailableError(
                f"The worker stopped. Its log, {child.log}, ends:\n{child.last_words(5)}\n"
                f"Mend that, then carry the run on: {hints.carry_on(self._run)}"
            )
        names = {worker.name.partition("@")[0] for worker in workers}
        if self._starting:
            self._starting = None if self._starting.name in names else self._starting
        elif unserved and names >= self._names:
            self._start_worker("--queues", unserved)  # A queue that is named only inside a parent.

    def _start_worker(self, *options: str) -> None:
        name = f"run-{uuid.uuid4().hex[:8]}"
        self._names.add(name)
        # -P keeps a user's file such as celery.py from standing in for a library.
        worker = [sys.executable, "-P", "-m", "orchestrator", "worker", "--name", name, *options]
        log = _new_log(self._connection.settings.data_dir.expanduser() / "logs", name)
        worker += ["--in-flight", local_in_flight(self._connection.settings)]
        self._starting = self._children.start(name, [*worker, "--concurrency", str(self._concurrency)], log=log)

    def close(self) -> None:
        self._children.close()


def _new_log(folder: Path, name: str) -> Path:
    folder.mkdir(mode=0o700, exist_ok=True)
    for old in sorted(folder.glob("*-run-*.log"))[: 1 - _LOGS_KEPT]:
        old.unlink(missing_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}.log"
