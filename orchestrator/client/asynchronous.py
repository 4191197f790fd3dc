"""`Client` for asyncio. Each call runs in a thread, and none holds one while it waits for a run."""

import asyncio
import datetime as dt
import functools
import inspect
import itertools
import math
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from orchestrator.client.client import Client, Run
from orchestrator.client.models import RunInfo
from orchestrator.errors import UnavailableError, WaitTimeoutError
from orchestrator.store.protocol.limiting import Priority

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


def _describe_as(method: Callable[..., Any], call: Callable[..., Any]) -> None:
    del functools.wraps(method)(call).__wrapped__
    vars(call)["__signature__"] = inspect.signature(method)


def _in_thread(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The method of `Client` or `Run` as one of their asynchronous twin."""

    async def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> T:
        return await asyncio.to_thread(method, self._blocking, *arguments, **options)

    _describe_as(method, call)
    return call


def _pages_in_thread(
    method: Callable[Concatenate[S, P], Iterator[T]],
) -> Callable[Concatenate[Any, P], AsyncIterator[T]]:
    """As `_in_thread`, for `async for`."""

    async def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> AsyncIterator[T]:
        items = method(self._blocking, *arguments, **options)
        while True:
            page: list[T] = []
            try:
                await asyncio.to_thread(page.extend, itertools.islice(items, 100))
            except UnavailableError:  # An archive that is out of reach is raised after what Redis has.
                for item in page:
                    yield item
                raise
            for item in page:
                yield item
            if not page:
                return

    _describe_as(method, call)
    return call


class AsyncClient:
    def __init__(
        self, redis_url: str | None = None, *, namespace: str | None = None, archive_url: str | None = None
    ) -> None:
        self._blocking = Client(redis_url, namespace=namespace, archive_url=archive_url)

    async def start(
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
    ) -> "AsyncRun":
        return AsyncRun(
            await asyncio.to_thread(
                self._blocking.start,
                flow,
                input,
                run_id,
                state,
                session_id,
                user_id,
                by=by,
                labels=labels,
                at=at,
                priority=priority,
            )
        )

    runs = _pages_in_thread(Client.runs)
    find = _pages_in_thread(Client.find)
    audit = _pages_in_thread(Client.audit)
    story = _in_thread(Client.story)
    verify_audit = _in_thread(Client.verify_audit)
    retry_runs = _in_thread(Client.retry_runs)
    cancel_runs = _in_thread(Client.cancel_runs)
    requests = _in_thread(Client.requests)
    answer = _in_thread(Client.answer)
    delete_state = _in_thread(Client.delete_state)
    signal = _in_thread(Client.signal)
    signals = _in_thread(Client.signals)
    drop_signal = _in_thread(Client.drop_signal)
    set_schedule = _in_thread(Client.set_schedule)
    schedules = _in_thread(Client.schedules)
    pause_schedule = _in_thread(Client.pause_schedule)
    resume_schedule = _in_thread(Client.resume_schedule)
    delete_schedule = _in_thread(Client.delete_schedule)
    workers = _in_thread(Client.workers)
    limits = _in_thread(Client.limits)
    set_limit = _in_thread(Client.set_limit)
    reset_limit = _in_thread(Client.reset_limit)
    close = _in_thread(Client.close)

    async def trigger_schedule(self, name: str, run_id: str | None = None, *, by: str | None = None) -> "AsyncRun":
        return AsyncRun(await asyncio.to_thread(self._blocking.trigger_schedule, name, run_id, by=by))

    def run(self, run_id: str) -> "AsyncRun":
        """A handle, without a round trip. Await it to check that the run exists."""
        return AsyncRun(Run(self._blocking, run_id))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncRun:
    def __init__(self, run: Run) -> None:
        self._blocking, self.id = run, run.id

    def __await__(self) -> Any:
        yield from asyncio.to_thread(self._blocking.info).__await__()
        return self

    info = _in_thread(Run.info)
    signal = _in_thread(Run.signal)
    cancel = _in_thread(Run.cancel)
    retry = _in_thread(Run.retry)
    erase = _in_thread(Run.erase)

    async def retry_items(self, *, by: str | None = None) -> "AsyncRun":
        return AsyncRun(await asyncio.to_thread(self._blocking.retry_items, by=by))

    pause = _in_thread(Run.pause)
    resume = _in_thread(Run.resume)

    async def wait(self, timeout: float | None = None) -> RunInfo:
        return await self._poll(self._blocking.wait, timeout)

    async def result(self, timeout: float | None = None) -> Any:
        return await self._poll(self._blocking.result, timeout)

    async def _poll(self, look: Callable[[float], T], timeout: float | None) -> T:
        deadline, pause = time.monotonic() + (math.inf if timeout is None else timeout), 0.005
        while True:
            try:
                return await asyncio.to_thread(look, 0)
            except (WaitTimeoutError, UnavailableError) as error:
                if isinstance(error, UnavailableError) and (
                    time.monotonic() >= deadline or not self._blocking._deployment_.reached
                ):
                    raise
                if time.monotonic() >= deadline:
                    raise WaitTimeoutError(str(error).replace("after 0 s", f"after {timeout:g} s")) from None
            await asyncio.sleep(min(pause := min(pause * 1.5, 0.5), max(deadline - time.monotonic(), 0)))
