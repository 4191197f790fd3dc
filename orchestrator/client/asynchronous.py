"""`Client` for asyncio. Each call runs in a thread, and none holds one while it waits for a run."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any, Self, TypeVar

from orchestrator.client.client import Client, Run
from orchestrator.client.models import Request, RunInfo, Worker
from orchestrator.errors import UnavailableError, WaitTimeoutError

T = TypeVar("T")


class AsyncClient:
    def __init__(self, redis_url: str | None = None) -> None:
        self._client = Client(redis_url)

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
    ) -> "AsyncRun":
        return AsyncRun(
            await asyncio.to_thread(self._client.start, flow, input, run_id, state, session_id, user_id, by=by)
        )

    def run(self, run_id: str) -> "AsyncRun":
        """A handle, without a round trip. Await it to check that the run exists."""
        return AsyncRun(Run(self._client, run_id))

    async def requests(self, run_id: str | None = None) -> list[Request]:
        return await asyncio.to_thread(self._client.requests, run_id)

    async def answer(self, request_id: str, value: Any, by: str | None = None) -> None:
        await asyncio.to_thread(self._client.answer, request_id, value, by)

    async def workers(self) -> list[Worker]:
        return await asyncio.to_thread(self._client.workers)

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncRun:
    def __init__(self, run: Run) -> None:
        self._run, self.id = run, run.id

    def __await__(self) -> Any:
        yield from asyncio.to_thread(self._run.info).__await__()
        return self

    async def info(self) -> RunInfo:
        return await asyncio.to_thread(self._run.info)

    async def wait(self, timeout: float | None = None) -> RunInfo:
        return await self._poll(self._run.wait, timeout)

    async def result(self, timeout: float | None = None) -> Any:
        return await self._poll(self._run.result, timeout)

    async def cancel(self, *, by: str | None = None) -> None:
        await asyncio.to_thread(self._run.cancel, by=by)

    async def retry(self, *, by: str | None = None) -> None:
        await asyncio.to_thread(self._run.retry, by=by)

    async def _poll(self, look: Callable[[float], T], timeout: float | None) -> T:
        deadline, pause = time.monotonic() + (math.inf if timeout is None else timeout), 0.005
        while True:
            try:
                return await asyncio.to_thread(look, 0)
            except (WaitTimeoutError, UnavailableError) as error:
                if isinstance(error, UnavailableError) and (
                    time.monotonic() >= deadline or not self._run._deployment_.reached
                ):
                    raise
                if time.monotonic() >= deadline:
                    raise WaitTimeoutError(str(error).replace("after 0 s", f"after {timeout:g} s")) from None
            await asyncio.sleep(min(pause := min(pause * 1.5, 0.5), max(deadline - time.monotonic(), 0)))
