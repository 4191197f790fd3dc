"""The task events that Flower shows. A pool process sends them itself, in batches, as it alone knows of a streak.

Of an error only the class is told, since its text may hold business data.
"""

import collections
import json
import logging
import os
import threading
import time
from typing import Any

from celery import Celery

from orchestrator.store.work import Lease
from orchestrator.worker.verdict import Verdict

logger = logging.getLogger("orchestrator")

_FLUSH_SECONDS = 0.02
"""A process that is killed takes this much of its events with it. Holding them longer saves no time."""
_MOST_KEPT = 30_000
_RUNS_AGAIN = ("apart", "hand_back")


class NodeFailed(Exception):
    """Makes the Celery task fail."""


def failure_in(verdict: Verdict | None) -> NodeFailed | None:
    if verdict and verdict.outcome in ("fail", "retry"):
        return NodeFailed(json.loads(verdict.result or "{}").get("kind", "").rpartition(":")[2])
    return NodeFailed("stuck") if verdict and verdict.outcome == "stuck" else None


def headers(lease: Lease) -> dict[str, Any]:
    """Those of its message, as lua/lib/messages.lua writes them.

    A parent goes on within its child's task. Its own succeeded when it suspended, so it gets another id here.
    """
    prefix, record = lease.run["nonce"][:12], lease.execution
    id, parent = f"{prefix}.{lease.id}.{record['sends']}", record.get("parent")
    return {
        "id": id if lease.parent_task else f"{prefix}.{lease.id}.g{record['generation']}",
        "parent_id": parent and f"{prefix}.{parent}.{lease.parent_task}" if lease.parent_task else id,
        "root_id": f"{prefix}.root.1",
        "shadow": record["name"],
        "argsrepr": lease.run["id"],
    }


class TaskEvents:
    def __init__(self, app: Celery, hostname: str) -> None:
        self._app, self._common = app, {"hostname": hostname, "pid": os.getpid()}
        self._unsent: collections.deque[dict[str, Any]] = collections.deque(maxlen=_MOST_KEPT)
        self._due, self._sending = threading.Event(), threading.Lock()
        threading.Thread(target=self._send_when_due, name="orchestrator-events", daemon=True).start()

    def began(self, lease: Lease) -> str:
        """Gives the task's id."""
        task = headers(lease)
        family = {"root_id": task["root_id"], "parent_id": task["parent_id"]}
        self._add("task-received", task["id"], name=task["shadow"], args=task["argsrepr"], kwargs="", **family)
        self._add("task-started", task["id"])
        return str(task["id"])

    def ended(self, id: str, verdict: Verdict | None, seconds: float) -> None:
        if failure := failure_in(verdict):
            self._add("task-failed", id, exception=repr(failure), traceback="")
        elif verdict is None or verdict.outcome in _RUNS_AGAIN:
            self._add("task-rejected", id, requeue=True)
        elif verdict.outcome == "interrupted":
            self._add("task-revoked", id, terminated=True, signum=None, expired=False)
        else:
            self._add("task-succeeded", id, result="None", runtime=seconds)

    def flush(self) -> None:
        with self._sending:
            batch = [self._unsent.popleft() for _ in range(len(self._unsent))]
            if not batch:
                return
            try:
                with self._app.events.default_dispatcher(self._common["hostname"]) as events:
                    events._publish(batch, events.producer, "task.multi")
            except Exception as error:  # The work is recorded, whatever becomes of its events.
                logger.warning("%d task events could not be sent: %r", len(batch), error)

    def _add(self, type: str, uuid: str, **fields: Any) -> None:
        self._unsent.append({"type": type, "uuid": uuid, "timestamp": time.time(), **self._common, **fields})
        if not self._due.is_set():
            self._due.set()

    def _send_when_due(self) -> None:
        while self._due.wait():
            time.sleep(_FLUSH_SECONDS)
            self._due.clear()
            self.flush()
