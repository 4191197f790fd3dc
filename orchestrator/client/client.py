"""`Client` and `Run`."""

import importlib
import math
import time
import uuid
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, Self, TypeVar

from orchestrator.client import actions
from orchestrator.client.models import Request, RunInfo, Worker
from orchestrator.client.views import Views
from orchestrator.errors import FullError, NodeError, OrchestratorError, UnavailableError, WaitTimeoutError
from orchestrator.settings import load_settings
from orchestrator.store import keys, queries
from orchestrator.store.connection import Store

if TYPE_CHECKING:
    from orchestrator.embedded import Attachment

T = TypeVar("T")
_PATIENCE_SECONDS = 10


class Client:
    """Safe across threads. It trusts its caller: roles are enforced by the HTTP service."""

    def __init__(self, redis_url: str | None = None) -> None:
        self._connect(redis_url)
        importlib.import_module("orchestrator.values.schema")  # A service's first answer would wait 50 ms for it.

    def _connect(self, redis_url: str | None) -> None:
        self._settings = load_settings()
        self._embedded: Attachment | None = None
        url = redis_url or self._settings.redis_url
        if url is None:
            from orchestrator.embedded import attach

            self._embedded = attach(self._settings.data_dir)
            url = self._embedded.url
        self._store = Store(url)
        self._views = Views(self._store, masked=False)
        self._reached = False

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
        self._patiently(
            lambda: actions.start(self._store, self._settings, flow, input, id, state, session_id, user_id, by)
        )
        return Run(self, id)

    def run(self, run_id: str) -> "Run":
        self._patiently(lambda: self._views.record(run_id))
        return Run(self, run_id)

    def requests(self, run_id: str | None = None) -> list[Request]:
        """The open ones, oldest first."""
        return self._patiently(lambda: list(self._views.all_requests(run_id)))

    def answer(self, request_id: str, value: Any, by: str | None = None) -> None:
        self._patiently(lambda: actions.answer(self._store, self._settings, request_id, value, by))

    def workers(self) -> list[Worker]:
        return self._patiently(self._views.workers)

    def close(self) -> None:
        self._store.close()
        if self._embedded:
            self._embedded.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _patiently(self, action: Callable[[], T], until: float | None = None) -> T:
        """Ride out a restart of a Redis that has answered before. One that never has is more likely a wrong URL."""
        until = time.monotonic() + _PATIENCE_SECONDS if until is None else until
        while True:
            try:
                result = action()
            except UnavailableError as error:
                if isinstance(error, FullError) or not self._reached or time.monotonic() > until:
                    raise
                time.sleep(0.1)
            else:
                self._reached = True
                return result


class Run:
    def __init__(self, client: Client, id: str) -> None:
        self._client, self.id = client, id

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    def info(self) -> RunInfo:
        return self._client._patiently(lambda: self._client._views.info(self.id))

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
        output, error = self._client._views.outcome(run, result)
        if run["status"] == "completed":
            return output
        if run["status"] == "failed":
            raise NodeError(f"The run {self.id!r} failed: {error}")
        raise OrchestratorError(f"The run {self.id!r} is {run['status']}. {error or ''}".strip())

    def cancel(self, *, by: str | None = None) -> None:
        self._client._patiently(lambda: actions.cancel(self._client._store, self.id, by))

    def retry(self, *, by: str | None = None) -> None:
        """Go on from what failed or stuck, keeping all that finished."""
        nonce = uuid.uuid4().hex
        self._client._patiently(lambda: actions.retry(self._client._store, self.id, by, nonce))

    def _outlast(
        self, statuses: Container[str], deadline: float, timeout: float | None
    ) -> tuple[dict[str, Any], str | None]:
        client = self._client

        def look() -> tuple[dict[str, Any], str | None]:
            while True:
                run, (result,) = client._views.record(self.id, f"o{keys.ROOT}")
                if run["status"] not in statuses:
                    return run, result
                left = deadline - time.monotonic()
                if left <= 0:
                    raise self._late(run["status"], timeout)
                queries.log(client._store, queries.run_key(self.id), run.get("cursor", "0"), 1, min(left, 2))

        return client._patiently(look, deadline)

    def _late(self, status: str, timeout: float | None) -> WaitTimeoutError:
        hint = (
            " No worker is running: start one with `orchestrator worker`." if not self._client._views.workers() else ""
        )
        return WaitTimeoutError(f"The run {self.id!r} is still {status} after {timeout or 0:g} s.{hint}")


def _deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout
