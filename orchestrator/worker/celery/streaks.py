"""Let a pool process run short tasks one after another, without the detour through the main process.

A commit that leaves its slot idle takes the queue's oldest message and claims it in the same script. The message then
goes through Celery's tracer under its own task id, like any other. That spares a synced write and about half the CPU.

Only the main process sends task events, so there are no streaks while those are on.
"""

import math
import time
from typing import Any

from orchestrator.store.work import Lease
from orchestrator.worker.flags import Flag

_SECONDS = 0.1
"""After this the process reports back to Celery, which may then stop it or give it a task of another queue."""


class Streaks:
    def __init__(self, allowed: Flag) -> None:
        self.taken: Lease | None = None
        self.allowed = allowed
        self._until = 0.0

    def wants_more(self) -> bool:
        return time.monotonic() < self._until and bool(self.allowed)

    def wrap(self, task: Any) -> None:
        """Call in a pool process, once Celery has built the task's tracer."""
        trace = task.__trace__

        def trace_streak(id: str, args: Any, kwargs: Any, request: dict[str, Any]) -> Any:
            self._until = math.inf  # A parent that took long to replay should get its child, and so its next turn.
            outcome = trace(id, args, kwargs, request)
            self._until = time.monotonic() + _SECONDS
            while (lease := self.taken) and lease.message:
                args = [lease.key, lease.id, lease.now]
                own = {"args": args, "correlation_id": lease.message["id"]}
                trace(lease.message["id"], args, {}, request | lease.message | own)
                if self.taken is lease:  # The task never began. The slot's next claim queues it again.
                    self.taken = None
            return outcome

        task.__trace__ = trace_streak
