"""Drives a worker and a script of answers over one database, until nothing can move."""

import contextlib
import time
from typing import TYPE_CHECKING

from orchestrator.client import actions, signals
from orchestrator.client.records import Records
from orchestrator.errors import ArchiveUnavailableError, WaitTimeoutError
from orchestrator.settings import Settings
from orchestrator.store import limits, queries
from orchestrator.store.connection import Store
from orchestrator.testing._answers import AnswerScript
from orchestrator.testing._worker import Worker

if TYPE_CHECKING:
    from orchestrator.client.archiver import Archiver

MOST_SKIPS = 10_000


class Simulation:
    def __init__(
        self, store: Store, settings: Settings, worker: Worker, script: AnswerScript, archiver: "Archiver | None" = None
    ) -> None:
        self._archiver = archiver
        self.worker, self.views = worker, Records(store, settings, masked=False)
        self._store, self._settings, self._script = store, settings, script

    def work(self, deadline: float | None = None) -> float | None:
        """Do all that is due, and give the seconds until the next timer.

        Work comes before answers and answers before timers, so that a slow machine changes no outcome.
        """
        while True:
            if deadline is not None and time.monotonic() > deadline:
                return 0
            if self.worker.take_message() or self._answer() or self._signal():
                continue
            with contextlib.suppress(ArchiveUnavailableError):
                while self._archiver and self._archiver.round():
                    pass
            wait = self.worker.sweep()
            if not self.worker.take_message():
                return wait

    def _answer(self) -> bool:
        found = self._script.answers and self._script.next_answer(self.views.all_requests())
        if found:
            actions.answer(self._store, self._settings, *found)
        return bool(found)

    def _signal(self) -> bool:
        runs = (run for status in ("waiting", "running") for _, run in queries.all_runs(self._store, status))
        found = self._script.signals and self._script.next_signal(w for run in runs for w in self.views.waits(run))
        if found:
            signals.send(self._store, self._settings, *found, id=None, by="tester")
        return bool(found)

    def skip(self, seconds: float) -> None:
        """Stops at each timer on the way, so that what it sets off can set the next."""
        end = self.worker.now() + seconds
        while True:
            wait, left = self.work(), end - self.worker.now()
            if left <= 0:
                break
            self.worker.move_clock(left if wait is None else min(wait, left))
        self.work()

    def finish(self, run_id: str, timeout: float | None = None) -> None:
        """Work and skip time until the run is no longer "running"."""
        deadline = None if timeout is None else time.monotonic() + timeout
        for _ in range(MOST_SKIPS):
            wait = self.work(deadline)
            if (run := self.views.summary(run_id)).status != "running":
                return
            if run.paused:
                raise WaitTimeoutError(f"The run {run_id!r} is paused. Resume it, or use harness.skip and run.info.")
            if deadline is not None and time.monotonic() > deadline:
                raise WaitTimeoutError(f"The run {run_id!r} is still running after {timeout:g} s.")
            if wait is None and (full := [name for name, load in limits.read(self._store).items() if load.waiting]):
                raise WaitTimeoutError(
                    f"The run {run_id!r} cannot go on: nodes wait for the limit {' or '.join(full)}, which is paused "
                    "or held by what waits itself."
                )
            if wait is None:
                raise WaitTimeoutError(f"The run {run_id!r} is running, but has no message or timer to move it.")
            self.worker.move_clock(wait)
        raise WaitTimeoutError(
            f"The run {run_id!r} is still running after {MOST_SKIPS:,} timers. If it is not meant to end, "
            "use harness.skip and run.info."
        )
