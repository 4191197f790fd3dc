"""The one Celery task. Its message names an execution, and all else is in Redis."""

import json
import os
import threading
from typing import Any

from billiard.common import terminate_handler_fired
from celery import Celery

from orchestrator.engine.executor import Executor
from orchestrator.runtime.site import Site
from orchestrator.runtime.telemetry import Telemetry
from orchestrator.store import keys
from orchestrator.store.work import Slot


class NodeFailed(Exception):
    """Marks the task as failed for Flower. It names only the class, since an error's text may hold business data."""


def slot_process(slot: str) -> int:
    return int(slot.partition(":")[0])


def register(app: Celery, site: Site) -> None:
    main_process = os.getpid()
    local = threading.local()

    def this_slot() -> tuple[Slot, Executor]:
        if not hasattr(local, "slot"):
            name = f"{os.getpid()}:{threading.get_native_id()}"
            local.slot = Slot(site.store, site.id, site.name, name, site.settings.lease_seconds, site.streaks)
            local.executor = Executor(
                site.catalog,
                site.settings,
                local.slot,
                Telemetry(),
                may_exit=os.getpid() != main_process,
                exiting=terminate_handler_fired,
            )
        return local.slot, local.executor

    def execute(key: str, id: str, sent: int) -> None:
        slot, executor = this_slot()
        try:
            verdict = executor.handle(key, id, sent)
        except Exception:
            slot.release(lost=True)
            raise
        if verdict and verdict.outcome in ("fail", "retry"):
            raise NodeFailed(json.loads(verdict.result or "{}").get("kind", "").rpartition(":")[2])
        if verdict and verdict.outcome == "stuck":
            raise NodeFailed("stuck")

    options: dict[str, Any] = {
        # With a late ack a busy slot reserves nothing, so work goes to whichever worker is free.
        "acks_late": True,
        "acks_on_failure_or_timeout": True,
        "reject_on_worker_lost": False,
        "ignore_result": True,
        "throws": (NodeFailed,),
    }
    app.task(name=keys.EXECUTE_TASK, shared=False, typing=False, **options)(execute)
