"""`Client` and `Run`."""

import datetime as dt
import decimal
import importlib
import math
import time
import uuid
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, Literal, Self, TypeVar

from orchestrator.client import (
    actions,
    audit_log,
    bulk,
    erasure,
    limits,
    schedules,
    search,
    shared_state,
    signals,
    story,
)
from orchestrator.client.deployment import Deployment
from orchestrator.client.models import (
    AuditEntry,
    Erasure,
    FoundExecution,
    LimitInfo,
    Listing,
    Outcome,
    Request,
    RunInfo,
    RunSummary,
    Schedule,
    Signal,
    Story,
    Verification,
    Worker,
)
from orchestrator.client.timing import Timing
from orchestrator.errors import NodeError, OrchestratorError, WaitTimeoutError
from orchestrator.settings import load_settings
from orchestrator.store import queries
from orchestrator.store.protocol import keys
from orchestrator.store.protocol.limiting import Priority
from orchestrator.store.protocol.records import RunRecord

T = TypeVar("T")
Moment = dt.datetime | dt.date | dt.timedelta | None
"""A time with its zone, a date's first instant in UTC, or so long ago."""
_PAGE = 100


class Client:
    """Safe across threads. It trusts its caller: roles are enforced by the HTTP service."""

    def __init__(
        self, redis_url: str | None = None, *, namespace: str | None = None, archive_url: str | None = None
    ) -> None:
        """Each defaults to its setting. The namespace "" is the default one, whatever the environment says."""
        options = {"namespace": namespace, "archive_url": archive_url}
        given = {name: value for name, value in options.items() if value is not None}
        self._deployment_ = Deployment(load_settings(**given), redis_url)
        self._preload()

    def _preload(self) -> None:
        importlib.import_module("orchestrator.values.schema")  # A service's first answer would wait 50 ms for it.

    def start(
        self,
        flow: str,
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
    ) -> "Run":
        """A repeat with the same `run_id`, flow and input gives the first run. `by` defaults to `user_id`."""
        id = uuid.uuid4().hex if run_id is None else run_id
        self._deployment_.patiently(
            lambda: actions.start(
                self._deployment_.store,
                self._deployment_.settings,
                flow,
                input,
                id,
                state,
                session_id,
                user_id,
                by,
                labels=labels,
                at=at,
                priority=priority,
            )
        )
        return Run(self, id)

    def run(self, run_id: str) -> "Run":
        self._deployment_.patiently(lambda: self._deployment_.views.record(run_id))
        return Run(self, run_id)

    def runs(
        self,
        flow: str | None = None,
        status: str | None = None,
        labels: dict[str, str] | None = None,
        since: Moment = None,
        until: Moment = None,
    ) -> Iterator[RunSummary]:
        """Newest first. A run has a label if it or any of its executions does. The times bound its start."""
        wanted = search.RunFilter(flow, status, labels or {}, since, until)
        return self._every(lambda cursor: search.runs(self._deployment_.views, wanted, cursor, _PAGE))

    def find(self, /, **labels: str) -> Iterator[FoundExecution]:
        """The executions that have all of these labels, newest first."""
        wanted = search.wanted_labels(labels)
        return self._every(lambda cursor: search.find(self._deployment_.views, wanted, cursor, _PAGE))

    def story(self, /, **labels: str) -> Story:
        """The newest runs and executions with these labels, and who answered what they asked."""
        return self._deployment_.patiently(lambda: story.story(self._deployment_.views, labels))

    def audit(
        self,
        run_id: str | None = None,
        *,
        by: str | None = None,
        action: str | None = None,
        labels: dict[str, str] | None = None,
        since: Moment = None,
        until: Moment = None,
    ) -> Iterator[AuditEntry]:
        """The audit log, newest first."""
        wanted = audit_log.AuditFilter(run_id, by, action, labels or {}, since, until)
        return self._every(lambda cursor: audit_log.entries(self._deployment_.views, wanted, cursor, _PAGE))

    def verify_audit(self, link: str | None = None) -> Verification:
        """Check the archive's hash chain. With the `link` of an earlier check, also that it still leads there."""
        return self._deployment_.patiently(lambda: audit_log.verify(self._deployment_.views, link))

    def retry_runs(self, runs: Iterable[RunSummary | str], *, by: str | None = None) -> list[Outcome]:
        """Each of these, as `runs` gives them or by id. One that refuses holds up no other."""
        return list(bulk.apply(lambda id: Run(self, id).retry(by=by), _ids(runs)))

    def cancel_runs(self, runs: Iterable[RunSummary | str], *, by: str | None = None) -> list[Outcome]:
        return list(bulk.apply(lambda id: Run(self, id).cancel(by=by), _ids(runs)))

    def _every(self, read: Callable[[str | None], Listing[T]]) -> Iterator[T]:
        return search.every(lambda cursor: self._deployment_.patiently(lambda: read(cursor)))

    def requests(self, run_id: str | None = None) -> list[Request]:
        """The open ones, oldest first."""
        return self._deployment_.patiently(lambda: list(self._deployment_.views.all_requests(run_id)))

    def answer(
        self, request_id: str | Request, value: Any, by: str | None = None, *, opened_at: dt.datetime | None = None
    ) -> None:
        """With the `Request` that was read, or its `opened_at`, no later asking under the same id is settled."""
        deployment = self._deployment_
        deployment.patiently(
            lambda: actions.answer(deployment.store, deployment.settings, request_id, value, by, opened_at)
        )

    def delete_state(self, flow: str, *keys: str, user_id: str | None = None, by: str | None = None) -> int:
        """Delete `app:` keys, or a user's `user:` keys: with none named, all of those. Gives how many there were."""
        store = self._deployment_.store
        return self._deployment_.patiently(lambda: shared_state.delete(store, flow, keys, user_id, by))

    def signal(self, name: str, value: Any = None, *, key: str, id: str | None = None, by: str | None = None) -> bool:
        """Keep a value for one wait of this name and key. False, and nothing changes, if this `id` has come before."""
        deployment = self._deployment_
        return deployment.patiently(
            lambda: signals.send(deployment.store, deployment.settings, name, value, key, id, by)
        )

    def signals(self, limit: int = 100, offset: int = 0) -> list[Signal]:
        """Those that no run has taken, newest first."""
        return self._deployment_.patiently(lambda: signals.untaken(self._deployment_.views, offset, limit))

    def drop_signal(self, number: int, *, by: str | None = None) -> None:
        self._deployment_.patiently(lambda: signals.drop(self._deployment_.store, number, by))

    def set_schedule(
        self,
        name: str,
        flow: str,
        input: Any = None,
        *,
        cron: str | None = None,
        every: float | dt.timedelta | None = None,
        timezone: str = "UTC",
        overlap: Literal["skip", "allow"] = "skip",
        paused: bool = False,
        by: str | None = None,
    ) -> None:
        """Create or change it. Setting the same again changes nothing. Its runs are started by `by`."""
        deployment, timing = self._deployment_, Timing.checked(cron, every, timezone)
        deployment.patiently(
            lambda: schedules.put(deployment.store, deployment.settings, name, flow, input, timing, overlap, paused, by)
        )

    def schedules(self) -> list[Schedule]:
        return self._deployment_.patiently(lambda: schedules.listed(self._deployment_.views))

    def pause_schedule(self, name: str, *, by: str | None = None) -> None:
        self._deployment_.patiently(lambda: schedules.pause(self._deployment_.store, name, True, by))

    def resume_schedule(self, name: str, *, by: str | None = None) -> None:
        """From its next time. Those that have passed are not made up."""
        self._deployment_.patiently(lambda: schedules.pause(self._deployment_.store, name, False, by))

    def trigger_schedule(self, name: str, run_id: str | None = None, *, by: str | None = None) -> "Run":
        """Start its run now."""
        deployment, id = self._deployment_, schedules.triggered_id(name) if run_id is None else run_id
        deployment.patiently(lambda: schedules.trigger(deployment.store, deployment.settings, name, id, by))
        return Run(self, id)

    def delete_schedule(self, name: str, *, by: str | None = None) -> None:
        self._deployment_.patiently(lambda: schedules.delete(self._deployment_.store, name, by))

    def workers(self) -> list[Worker]:
        return self._deployment_.patiently(self._deployment_.views.workers)

    def limits(self) -> list[LimitInfo]:
        return self._deployment_.patiently(lambda: limits.all_limits(self._deployment_.store))

    def set_limit(
        self,
        name: str,
        *,
        rate: float | decimal.Decimal | None = None,
        per: float | dt.timedelta | None = None,
        concurrency: int | None = None,
        paused: bool | None = None,
        by: str | None = None,
    ) -> None:
        """What is given holds at once, whatever the code declares, until `reset_limit`."""
        deployment = self._deployment_
        deployment.patiently(lambda: limits.set_limit(deployment.store, name, rate, per, concurrency, paused, by))

    def reset_limit(self, name: str, *, by: str | None = None) -> None:
        """Go back to what the code declares. That ends a pause too."""
        self._deployment_.patiently(lambda: limits.reset_limit(self._deployment_.store, name, by))

    def close(self) -> None:
        self._deployment_.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Run:
    def __init__(self, client: Client, id: str) -> None:
        self._client_, self._deployment_, self.id = client, client._deployment_, id

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    def info(self) -> RunInfo:
        return self._deployment_.patiently(lambda: self._deployment_.views.info(self.id))

    def wait(self, timeout: float | None = None) -> RunInfo:
        """Until the status is not "running". Raises `TimeoutError` after `timeout` seconds."""
        deadline = _deadline(timeout)
        while True:
            self._outlast({"running"}, deadline, timeout)
            info = self.info()
            if info.status != "running" and (info.status != "waiting" or info.requests or info.signals):
                return info
            if time.monotonic() >= deadline:
                raise self._late("running", timeout)
            time.sleep(0.01)  # Its last request or wait was settled just now, or is past its deadline.

    def result(self, timeout: float | None = None) -> Any:
        """The output, once people have answered too. Raises if the run fails, sticks or is cancelled."""
        run, result = self._outlast({"running", "waiting"}, _deadline(timeout), timeout)
        if "erased" in run:
            raise OrchestratorError(f"The run {self.id!r} is {run['status']}, and its result has been erased.")
        output, error = self._deployment_.views.outcome(run, result)
        if run["status"] == "completed":
            return output
        if run["status"] == "failed":
            raise NodeError(f"The run {self.id!r} failed: {error}")
        raise OrchestratorError(f"The run {self.id!r} is {run['status']}. {error or ''}".strip())

    def signal(self, name: str, value: Any = None, *, id: str | None = None, by: str | None = None) -> bool:
        """`Client.signal` with this run's id as the key."""
        deployment = self._deployment_
        return deployment.patiently(
            lambda: signals.send(deployment.store, deployment.settings, name, value, self.id, id, by, to_run=True)
        )

    def cancel(self, *, by: str | None = None, undo: bool = False) -> None:
        """With `undo`, the run is cancelled once its steps have been undone."""
        self._deployment_.patiently(lambda: actions.cancel(self._deployment_.store, self.id, by, undo))

    def retry(self, *, by: str | None = None) -> None:
        """Go on from what failed or stuck, keeping all that finished."""
        self._deployment_.patiently(lambda: actions.retry(self._deployment_.store, self.id, by))

    def retry_items(self, *, by: str | None = None) -> "Run":
        """Start a run with the rows of this completed batch whose items failed. A repeat gives the same run."""
        from orchestrator.client.failed_items import retry_failed_items

        store, settings = self._deployment_.store, self._deployment_.settings
        return self._client_.run(self._deployment_.patiently(lambda: retry_failed_items(store, settings, self.id, by)))

    def erase(self, *, by: str | None = None, shared_state: bool = False) -> Erasure:
        """Remove an ended run's data from Redis, the archive and the audit log. Who did what, and when, stays.

        With `shared_state`, its session's and its user's state go too, although other runs use them.
        """
        return self._deployment_.patiently(lambda: erasure.erase(self._deployment_.views, self.id, by, shared_state))

    def pause(self, *, by: str | None = None) -> None:
        """No node of it begins until `resume`. Those that are running finish."""
        self._deployment_.patiently(lambda: actions.pause(self._deployment_.store, self.id, True, by))

    def resume(self, *, by: str | None = None) -> None:
        self._deployment_.patiently(lambda: actions.pause(self._deployment_.store, self.id, False, by))

    def _outlast(
        self, statuses: Container[str], deadline: float, timeout: float | None
    ) -> tuple[RunRecord, str | None]:
        deployment = self._deployment_

        def look() -> tuple[RunRecord, str | None]:
            while True:
                run, (result,) = deployment.views.record(self.id, f"o{keys.ROOT}")
                if run["status"] not in statuses:
                    return run, result
                left = deadline - time.monotonic()
                if left <= 0:
                    raise self._late(run["status"], timeout)
                queries.log(deployment.store, queries.run_key(self.id), run.get("cursor", "0"), 1, min(left, 2))

        return deployment.patiently(look, deadline)

    def _late(self, status: str, timeout: float | None) -> WaitTimeoutError:
        hint = (
            " No worker is running: start one with `orchestrator worker`."
            if not self._deployment_.views.workers()
            else ""
        )
        return WaitTimeoutError(f"The run {self.id!r} is still {status} after {timeout or 0:g} s.{hint}")


def _ids(runs: Iterable[RunSummary | str]) -> list[str]:
    return [runs] if isinstance(runs, str) else [run if isinstance(run, str) else run.id for run in runs]


def _deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout
