"""`Harness`."""

import contextlib
import datetime as dt
import functools
import importlib.util
import math
import os
import tempfile
from collections.abc import Callable, Collection
from types import ModuleType
from typing import TYPE_CHECKING, Any

from orchestrator.authoring.catalog import Catalog
from orchestrator.authoring.decorator import as_node
from orchestrator.client import actions, schedules
from orchestrator.client.client import Client, Run
from orchestrator.client.models import LimitInfo, Request, RunInfo
from orchestrator.errors import WaitTimeoutError
from orchestrator.settings import Settings, flow_modules, load_settings
from orchestrator.store.protocol.limiting import Priority
from orchestrator.testing import _code
from orchestrator.testing._answers import AnswerScript, ScriptedAnswer, ScriptedSignal
from orchestrator.testing._crashes import COMPARED, RUN_ID, CrashReport, CrashTest
from orchestrator.testing._server import empty_database
from orchestrator.testing._simulation import Simulation
from orchestrator.testing._worker import Worker
from orchestrator.values.durations import instant

if TYPE_CHECKING:
    from orchestrator.client.archiver import Archiver


class Harness(Client):
    """A client on an empty Redis, with a worker in this process that works only while you wait or skip.

    `modules` hold the flows: by default those of ORCHESTRATOR_FLOWS. Keywords are settings, such as `max_items=3`.
    It has an archive only if `archive_url` is among them.
    """

    def __init__(self, *modules: str | ModuleType, **settings: Any) -> None:
        if unknown := settings.keys() - (Settings.model_fields.keys() - {"redis_url", "broker_url", "replicas"}):
            raise TypeError(f"Harness does not take {', '.join(sorted(unknown))}. It always has a Redis of its own.")
        with contextlib.ExitStack() as stack:
            self.redis_url = stack.enter_context(empty_database())
            super().__init__(
                self.redis_url, namespace=settings.get("namespace"), archive_url=settings.get("archive_url") or ""
            )
            folder = settings.get("data_dir") or stack.enter_context(tempfile.TemporaryDirectory())
            private = {
                "redis_url": self.redis_url,
                "broker_url": None,
                "artifacts_url": None,
                "archive_url": None,
                "data_dir": folder,
            }
            self._settings = self._deployment_.settings = load_settings(**private | settings)
            self._deployment_.views.settings = self._settings
            self._store = self._deployment_.store
            self._store.replicas = 0  # Its Redis has none, whatever the environment asks for.
            self._resources = stack.pop_all()
        self._modules = list(modules)
        self._test_module_: ModuleType | None = None
        self._watch, self._script = _code.Watch(), AnswerScript()
        self._loaded: Catalog | None = None
        self._running: Simulation | None = None

    def start(
        self,
        flow: Any,
        input: Any = None,
        run_id: str | None = None,
        state: dict[str, Any] | None = None,
        session_id: str | None = None,
        user_id: str | None = None,
        *,
        by: str | None = None,
        labels: dict[str, str] | None = None,
        at: dt.datetime | None = None,
        priority: Priority = "normal",
    ) -> Run:
        """`flow` is a flow or its name. Nothing runs until the run's `wait` or `result`, or `skip`."""
        self._simulation_()
        return _DrivenRun(
            self,
            super()
            .start(
                _name(flow), input, run_id, state, session_id, user_id, by=by, labels=labels, at=at, priority=priority
            )
            .id,
        )

    def run(self, run_id: str) -> Run:
        return _DrivenRun(self, super().run(run_id).id)

    def set_schedule(self, name: str, flow: Any, input: Any = None, **options: Any) -> None:
        """`flow` is a flow or its name. Its runs start as `skip` and `skip_to` pass their times."""
        self._simulation_()
        super().set_schedule(name, _name(flow), input, **options)

    def trigger_schedule(self, name: str, run_id: str | None = None, *, by: str | None = None) -> Run:
        return _DrivenRun(self, super().trigger_schedule(name, run_id, by=by).id)

    def limits(self) -> list[LimitInfo]:
        self._simulation_()  # Its worker declares them.
        return super().limits()

    def replace(self, node: Any, stand_in: Any) -> None:
        """Run `stand_in` wherever `node` (a node, its function or its name) would run, under the node's options.

        A function is called as a node is. Any other callable, such as a mock, gets the input. An exception is raised,
        and any other value is the output.
        """
        self._check_name(node)
        self._watch.replace(node, stand_in)
        self._stop()

    def will_answer(
        self,
        value: Any,
        *,
        to: str | Callable[[Request], bool] | None = None,
        by: str | None = "tester",
        times: int | None = 1,
    ) -> None:
        """Answer the next `times` requests (None: all) that `to` fits with `value`, or with `value(request)`.

        `to` is a part of the message, a role, the name of the asking node or of one above it, or a predicate.
        """
        if times is not None and times < 1:
            raise ValueError(f"times must be 1 or more, or None for every request, not {times}")
        self._script.answers.append(ScriptedAnswer(value, to, by, times))

    def will_signal(self, name: str, value: Any = None, *, key: str | None = None) -> None:
        """Send `value`, or `value(wait)`, to the next wait for this signal: under `key`, or under any."""
        self._script.signals.append(ScriptedSignal(name, value, key))

    def now(self) -> dt.datetime:
        """The time on this harness's clock."""
        return dt.datetime.fromtimestamp(self._simulation_().worker.now(), dt.UTC)

    def skip_to(self, when: dt.datetime | str) -> None:
        """Skip to a time, or to the next due time of the schedule with this name."""
        due = schedules.one(self._deployment_.views, when).next_at if isinstance(when, str) else when
        if due is None:
            raise ValueError(f"The schedule {when!r} is paused, so it has no next time")
        seconds = instant(due, "when") / 1000 - self._simulation_().worker.now()
        self.skip(max(seconds, 0) if isinstance(when, str) else seconds)

    def skip(self, seconds: float | dt.timedelta = 0) -> None:
        """Move the clock on, and do all the work that falls due on the way."""
        seconds = seconds.total_seconds() if isinstance(seconds, dt.timedelta) else seconds
        if not 0 <= seconds < math.inf:
            raise ValueError(f"Time can be skipped only forwards, by a finite amount, not by {seconds} s")
        self._simulation_().skip(seconds)

    def calls(self, node: Any) -> list[Any]:
        """The input of each time that `node`, or its stand-in, began. A parent's replays do not count."""
        self._check_name(node)
        matches = _code.matcher(node)
        return [call.instance.input() for call in self._watch.calls if matches(call.node)]

    def deploy(self, *modules: str | ModuleType) -> None:
        """Restart the worker, so that open runs replay from the top: on the code in `modules`, if any are given."""
        self._stop()
        self._loaded = None
        if modules:
            self._modules = list(modules)

    def crash_test(
        self,
        flow: Any,
        input: Any = None,
        *,
        state: dict[str, Any] | None = None,
        user_id: str | None = None,
        reset: Callable[[], object] | None = None,
        observe: Callable[[], Any] | None = None,
        ignore: Collection[str] = (),
    ) -> CrashReport:
        """Run the flow without faults, then twice for each commit: with a crash just before it, and just after.

        Every message of a rerun is doubled. `reset` is called before each run, and `observe` after it: what that gives,
        such as the rows of a ledger, is compared too. `ignore` names parts of the outcome that may differ.
        """
        if unknown := set(ignore) - set(COMPARED):
            raise ValueError(f"ignore takes a list of {', '.join(COMPARED)}, not {', '.join(sorted(unknown))}")

        def start(store: Any) -> None:
            actions.start(store, self._settings, _name(flow), input, RUN_ID, state, None, user_id)

        catalog = self._watch.over(self._catalog())
        return CrashTest(catalog, self._watch, self._settings, self._script, start, reset, observe, ignore).run()

    def close(self) -> None:
        self._stop()
        super().close()
        self._resources.close()

    def _check_name(self, node: Any) -> None:
        if isinstance(node, str):
            _code.require_name(node, self._catalog(), (call.node for call in self._watch.calls))

    def _catalog(self) -> Catalog:
        """Loaded at first use, so that a test can set the environment and patch its modules first."""
        if self._loaded is None:
            self._loaded = _code.load(self._modules or self._default_modules())
        return self._loaded

    def _default_modules(self) -> list[str | ModuleType]:
        names = flow_modules(self._settings)
        if self._test_module_ is None:
            return [*names]
        named = "flows" in self._settings.model_fields_set
        exists = named or os.path.isdir("flows") or os.path.isfile("flows.py") or importlib.util.find_spec("flows")
        return [*(names if exists else ()), self._test_module_]

    def _simulation_(self) -> Simulation:
        if self._running is None:
            worker = Worker(self._store, self._settings, self._watch.over(self._catalog()))
            self._running = Simulation(self._store, self._settings, worker, self._script, self._archiver)
        return self._running

    @functools.cached_property
    def _archiver(self) -> "Archiver | None":
        if not self._settings.archive_url:
            return None
        from orchestrator.client.archiver import Archiver

        return Archiver(self._store, self._deployment_.views.archive, self._settings)

    def _stop(self) -> None:
        if self._running:
            self._running.worker.stop()
            self._running.views.close()
            self._running = None


class _DrivenRun(Run):
    def __init__(self, harness: Harness, id: str) -> None:
        super().__init__(harness, id)
        self._harness = harness

    def wait(self, timeout: float | None = None) -> RunInfo:
        self._harness._simulation_().finish(self.id, timeout)
        return self.info()

    def result(self, timeout: float | None = None) -> Any:
        info = self.wait(timeout)
        if info.status == "waiting" and not info.requests:
            awaited = ", ".join(f"{wait.name!r} with the key {wait.key!r}" for wait in info.signals[:5])
            raise WaitTimeoutError(
                f"The run {self.id!r} waits for the signal {awaited}. Send it with harness.will_signal or "
                "harness.signal, or pass its timeout with harness.skip."
            )
        if info.status == "waiting":
            asked = ", ".join(repr(request.message) for request in info.requests[:5])
            raise WaitTimeoutError(
                f"The run {self.id!r} waits for an answer to {asked}. Give one with harness.will_answer or "
                "harness.answer, or pass its deadline with harness.skip."
            )
        return super().result(0)


def _name(flow: Any) -> str:
    return flow if isinstance(flow, str) else as_node(flow).name
