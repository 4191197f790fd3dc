"""`Client` and `Run`."""

import datetime as dt
import importlib
import math
import time
import uuid
from collections.abc import Container
from typing import Any, Self

from orchestrator.client import actions
from orchestrator.client.deployment import Deployment
from orchestrator.client.models import Request, RunInfo, Worker
from orchestrator.errors import NodeError, OrchestratorError, WaitTimeoutError
from orchestrator.settings import load_settings
from orchestrator.store import queries
from orchestrator.store.protocol import keys
from orchestrator.store.protocol.records import RunRecord


class Client:
    """Safe across threads. It trusts its caller: roles are enforced by the HTTP service."""

    def __init__(self, redis_url: str | None = None, *, namespace: str | None = None) -> None:
        """Both default to their settings. The namespace "" is the default one, whatever the environment says."""
        given = {} if namespace is None else {"namespace": namespace}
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
    ) -> "Run":
        """A repeat with the same `run_id`, flow and input gives the first run. `by` defaults to `user_id`."""
        id = uuid.uuid4().hex if run_id is None else run_id
        self._deployment_.patiently(
            lambda: actions.start(
                self._deployment_.store, self._deployment_.settings, flow, input, id, state, session_id, user_id, by
            )
        )
        return Run(self, id)

    def run(self, run_id: str) -> "Run":
        self._deployment_.patiently(lambda: self._deployment_.views.record(run_id))
        return Run(self, run_id)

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

    def workers(self) -> list[Worker]:
        return self._deployment_.patiently(self._deployment_.views.workers)

    def close(self) -> None:
        self._deployment_.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Run:
    def __init__(self, client: Client, id: str) -> None:
        self._deployment_, self.id = client._deployment_, id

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
            if info.status != "running" and (info.status != "waiting" or info.requests):
                return info
            if time.monotonic() >= deadline:
                raise self._late("running", timeout)
            time.sleep(0.01)  # Its last request was settled just now, or is past its deadline.

    def result(self, timeout: float | None = None) -> Any:
        """The output, once people have answered too. Raises if the run fails, sticks or is cancelled."""
        run, result = self._outlast({"running", "waiting"}, _deadline(timeout), timeout)
        output, error = self._deployment_.views.outcome(run, result)
        if run["status"] == "completed":
            return output
        if run["status"] == "failed":
            raise NodeError(f"The run {self.id!r} failed: {error}")
        raise OrchestratorError(f"The run {self.id!r} is {run['status']}. {error or ''}".strip())

    def cancel(self, *, by: str | None = None) -> None:
        self._deployment_.patiently(lambda: actions.cancel(self._deployment_.store, self.id, by))

    def retry(self, *, by: str | None = None) -> None:
        """Go on from what failed or stuck, keeping all that finished."""
        self._deployment_.patiently(lambda: actions.retry(self._deployment_.store, self.id, by))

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


def _deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout
