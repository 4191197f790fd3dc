"""Following a run until it ends or waits."""

import contextlib
import time
from collections.abc import Callable

from orchestrator.cli import hints, questions, report
from orchestrator.cli.connection import Connection
from orchestrator.cli.progress import Progress
from orchestrator.cli.run_workers import RunWorkers
from orchestrator.cli.terminal import remark, say
from orchestrator.client.models import RunInfo, RunSummary
from orchestrator.errors import UnavailableError

_OPEN = ("running", "waiting")
_POLL_SECONDS = 0.15
_OUTAGE_SECONDS = 60
# Timers that came due while no worker ran get this long to wake a run that looks as if it only waits.
_WAKING_SECONDS = 0.5


def follow(
    connection: Connection,
    run: RunSummary,
    concurrency: int,
    by: str | None,
    *,
    ask: bool,
    quiet: bool,
    show: Callable[[RunInfo], None],
) -> RunInfo | None:
    """Shows how the run stands when it no longer moves, and returns that. None after Ctrl-C."""
    if not quiet:
        remark(f"Run {run.id}", "dim")
    if run.status not in _OPEN:
        show(info := connection.views.info(run.id))
        return info
    with contextlib.closing(RunWorkers(connection, run, concurrency)) as run_workers:
        follower = _Follower(connection, run, run_workers, quiet)
        try:
            info = follower.watch()
            if ask and not quiet and questions.on_terminal():
                info = follower.converse(info, by)
        except KeyboardInterrupt:
            fate = "is kept. Its running nodes get 30 s to finish" if connection.embedded else "goes on"
            remark(f"\nInterrupted. The run {fate}.\n  Carry on:  {hints.carry_on(run)}")
            remark(f"  Cancel:    {hints.about('cancel', run.id)}")
            return None
        # Before the worker stops, which may first have another run's node to finish.
        show(info)
        return info


class _Follower:
    def __init__(self, connection: Connection, run: RunSummary, run_workers: RunWorkers, quiet: bool) -> None:
        self._connection, self._views, self._run_workers = connection, connection.views, run_workers
        self._run_id, self._quiet = run.id, quiet
        self._cursor: str | None = None
        self._ready_since: float | None = None if connection.embedded else 0

    def watch(self) -> RunInfo:
        """Until the run is no longer running."""
        trouble, reached = None, time.monotonic()
        with Progress(self._quiet) as progress:
            while True:
                try:
                    record, _ = self._views.record(self._run_id)
                    run = self._views.summary(self._run_id)
                    workers = self._views.workers()
                    held_back = hints.held_back(self._connection, run)
                    self._relay(progress)
                    if info := self._settled(run):
                        self._relay(progress)
                        return info
                except UnavailableError:
                    if time.monotonic() > reached + _OUTAGE_SECONDS:
                        raise
                    now: str | None = f"Lost touch with Redis. Trying again for {_OUTAGE_SECONDS} s."
                else:
                    reached = time.monotonic()
                    now = (
                        self._run_workers.review(workers, [*record.get("sent", ()), *record.get("backlog", ())])
                        or held_back
                    )
                    progress.update(run, self._run_workers.ready)
                if now and now != trouble:
                    progress.note(now)
                trouble = now
                time.sleep(_POLL_SECONDS)

    def _settled(self, run: RunSummary) -> RunInfo | None:
        if self._ready_since is None and self._run_workers.ready:
            self._ready_since = time.monotonic()
        awake = self._ready_since is not None and time.monotonic() > self._ready_since + _WAKING_SECONDS
        if run.status == "running" or (run.status == "waiting" and not awake):
            return None
        info = self._views.info(self._run_id)
        moving = info.status == "running" or (info.status == "waiting" and not (info.requests or info.signals))
        return None if moving else info

    def _relay(self, progress: Progress) -> None:
        while not self._quiet and (entries := self._views.log(self._run_id, self._cursor)):
            self._cursor = entries[-1].id
            for entry in entries:
                if entry.kind == "message":
                    say(entry.text)
                elif entry.kind == "retry":
                    progress.note(f"A node will be tried again after {entry.text}")
                elif entry.kind == "loss":
                    progress.note("A node lost its worker.")

    def converse(self, info: RunInfo, by: str | None) -> RunInfo:
        """Ask each open question once. The run moves between two, as an answer may settle other requests."""
        passed: set[str] = set()
        if info.status == "waiting" and info.requests:
            report.print_so_far(self._connection, info)
            say("\nEnter alone leaves a question open, and Ctrl-D leaves them all.", "dim")
        while info.status == "waiting" and (request := next((r for r in info.requests if r.id not in passed), None)):
            try:
                if not questions.ask(self._connection, request, by):
                    passed.add(request.id)
            except EOFError:
                say()
                return self.watch()
            info = self.watch()
        return info
