"""A run's log as server-sent events."""

import json
import time
from collections.abc import AsyncIterator

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from orchestrator.client.models import LogEntry
from orchestrator.errors import OrchestratorError
from orchestrator.store.protocol.statuses import ENDED
from orchestrator.web.gate import identify
from orchestrator.web.service import Service

_POLL_SECONDS = 0.25  # A blocking read would tie up one thread for each listener.
_RECHECK_SECONDS = 10


async def stream(service: Service, request: Request, run_id: str, after: str | None) -> AsyncIterator[str]:
    """Until the run has ended, the token is revoked, Redis is away or the server stops. A listener may resume."""

    def look() -> tuple[bool, list[LogEntry]]:
        # The status first: an ending that it shows is then in the log too.
        return service.views.record(run_id)[0]["status"] in ENDED, service.views.log(run_id, after)

    checked = time.monotonic()
    try:
        while not request.app.state.stopping():
            if time.monotonic() - checked > _RECHECK_SECONDS:
                if not await run_in_threadpool(identify, service, request):
                    return
                checked = time.monotonic()
                yield ": still here\n\n"
            ended, entries = await run_in_threadpool(look)
            if entries:
                after = entries[-1].id
                yield "".join(
                    f"id: {entry.id}\nevent: {entry.kind}\ndata: {json.dumps(entry.model_dump(mode='json'))}\n\n"
                    for entry in entries
                )
            elif ended:
                return
            else:
                await anyio.sleep(_POLL_SECONDS)
    except OrchestratorError:
        return
