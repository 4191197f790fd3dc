"""Run a flow once for each place where its worker could die, and compare."""

import collections
import contextlib
import copy
import dataclasses
import uuid
from collections.abc import Callable, Collection
from typing import Any

from orchestrator.authoring.catalog import Catalog
from orchestrator.client.models import RunInfo
from orchestrator.settings import Settings
from orchestrator.store.connection import Store
from orchestrator.store.protocol.commands import Command, R, Start
from orchestrator.store.work import Lease
from orchestrator.testing._answers import AnswerScript
from orchestrator.testing._code import Watch
from orchestrator.testing._server import empty_database
from orchestrator.testing._simulation import Simulation
from orchestrator.testing._worker import Crash, Moment, Worker

COMPARED = ("status", "output", "error", "state", "messages", "warnings", "requests", "undone", "observed")
RUN_ID = "crash-test"


@dataclasses.dataclass(frozen=True)
class Trial:
    """One rerun."""

    crash: str
    """Where the worker died."""
    info: RunInfo = dataclasses.field(repr=False)
    differences: dict[str, tuple[Any, Any]]
    """For each part of the outcome that changed: what it is without faults, and what it was here."""
    ran_again: list[str]
    """The paths of the leaves that ran more often than without faults."""


@dataclasses.dataclass(frozen=True, repr=False)
class CrashReport:
    baseline: RunInfo
    """The run without faults."""
    trials: list[Trial]
    ran_again: set[str]
    """The names of the leaves that ran again in some trial. Each must be safe to repeat."""

    @property
    def changes(self) -> list[Trial]:
        """The trials whose outcome differs from the baseline's."""
        return [trial for trial in self.trials if trial.differences]

    def __repr__(self) -> str:
        lines = [
            f"{len(self.changes)} of {len(self.trials)} trials changed the outcome. "
            f"Leaves that ran again: {', '.join(sorted(self.ran_again)) or 'none'}."
        ]
        for trial in self.changes[:10]:
            lines.append(f"{trial.crash} (ran again: {', '.join(trial.ran_again) or 'none'})")
            lines += [f"  {part}: {was!r:.300} became {now!r:.300}" for part, (was, now) in trial.differences.items()]
        return "\n".join(lines)


class _SameRun(Store):
    """Gives each rerun the first one's nonce, and so the same `ctx.uuid()`, `ctx.random()` and idempotency keys."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._nonce = uuid.uuid4()

    def call(self, command: Command[R], *more: Any) -> tuple[R, list[str]]:
        if isinstance(command, Start):
            command.nonce = uuid.uuid5(self._nonce, command.id).hex
        return super().call(command, *more)


@dataclasses.dataclass(frozen=True)
class _Result:
    info: RunInfo
    outcome: dict[str, Any]
    leaves: collections.Counter[tuple[str, str]]
    commits: list[str]


@dataclasses.dataclass(frozen=True)
class CrashTest:
    catalog: Catalog
    watch: Watch
    settings: Settings
    script: AnswerScript
    start: Callable[[Store], object]
    reset: Callable[[], object] | None
    observe: Callable[[], Any] | None
    ignore: Collection[str]

    def run(self) -> CrashReport:
        calls = self.watch.calls
        try:
            with empty_database() as url, contextlib.closing(_SameRun(url)) as store:
                return self._compare(store)
        finally:
            self.watch.calls = calls

    def _compare(self, store: Store) -> CrashReport:
        baseline = self._once(store, doubling=False, crash=None)
        trials: list[Trial] = []
        names: set[str] = set()

        def add(crash: str, result: _Result) -> None:
            again = result.leaves - baseline.leaves
            names.update(name for name, _ in again)
            differences = {
                part: (was, result.outcome[part])
                for part, was in baseline.outcome.items()
                if part not in self.ignore and result.outcome[part] != was
            }
            trials.append(Trial(crash, result.info, differences, sorted(path for _, path in again)))

        # Doubled messages may change the order of the work, so the commits are counted on a run that has them.
        doubled = self._once(store, doubling=True, crash=None)
        add("no crash, only doubled messages", doubled)
        moments: tuple[Moment, ...] = ("before", "after")
        for number in range(1, len(doubled.commits) + 1):
            for moment in moments:
                result = self._once(store, doubling=True, crash=(number, moment))
                if len(result.commits) >= number:
                    add(f"crash {moment} commit {number}, of {result.commits[number - 1]}", result)
                else:
                    add(f"no crash: the run ended before commit {number}", result)
        return CrashReport(baseline.info, trials, names)

    def _once(self, store: Store, doubling: bool, crash: tuple[int, Moment] | None) -> _Result:
        commits: list[str] = []

        def on_commit(lease: Lease, moment: Moment) -> None:
            if moment == "before":
                commits.append(lease.execution["path"])
            if (len(commits), moment) == crash:
                raise Crash

        with store.guard() as redis:
            redis.flushdb()
        if self.reset:
            self.reset()
        self.watch.calls = []
        worker = Worker(store, self.settings, self.catalog)
        worker.doubling, worker.on_commit = doubling, on_commit
        simulation = Simulation(store, self.settings, worker, AnswerScript(self.script.answers, self.script.signals))
        try:
            self.start(store)
            simulation.finish(RUN_ID)
        finally:
            worker.stop()
        info = simulation.views.info(RUN_ID)
        # Work that goes on side by side may end in either order.
        outcome = {
            "status": info.status, "output": info.output, "error": info.error, "state": info.state,
            "messages": sorted(info.messages), "warnings": sorted(info.warnings),
            "requests": sorted(request.message for request in info.requests),
            "undone": info.undone,
            "observed": self.observe and copy.deepcopy(self.observe()),
        }  # fmt: skip
        leaves = (call for call in self.watch.calls if not call.instance.replay.is_parent)
        return _Result(
            info, outcome, collections.Counter((c.node.name, c.instance.place.path) for c in leaves), commits
        )
