"""The one Celery task. Its message names an execution, and all else is in Redis."""

import os
import threading
from typing import Any

from billiard.common import terminate_handler_fired
from celery import Celery

from orchestrator.engine.executor import Executor
from orchestrator.runtime.flower import NodeFailed, failure_in, show_failed_parent
from orchestrator.runtime.site import Site
from orchestrator.runtime.slots import this_slot_name
from orchestrator.runtime.telemetry import Telemetry
from orchestrator.store import keys
from orchestrator.store.work import Slot


def register(app: Celery, site: Site) -> None:
    main_process = os.getpid()
    local = threading.local()

    def this_slot() -> tuple[Slot, Executor]:
        if not hasattr(local, "slot"):
            name, lease_seconds = this_slot_name(), site.settings.lease_seconds
            local.slot = Slot(site.store, site.id, site.name, name, lease_seconds, site.streaks, site.stopping)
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
        site.busy.mark(threading.get_native_id(), True)
        try:
            turns = executor.turns(key, id, sent)
            failures = [(lease, failure) for lease, verdict in turns if (failure := failure_in(verdict))]
        except Exception:
            slot.release(lost=True)
            raise
        finally:
            site.busy.mark(threading.get_native_id(), False)
        for lease, failure in failures:
            if lease.id != id and site.watched:
                show_failed_parent(app, site.name, lease, failure)
        if failures and failures[0][0].id == id:
            raise failures[0][1]

    options: dict[str, Any] = {
        # With a late ack a busy slot reserves nothing, so work goes to whichever worker is free.
        "acks_late": True,
        "acks_on_failure_or_timeout": True,
        "reject_on_worker_lost": False,
        "ignore_result": True,
        "throws": (NodeFailed,),
    }
    app.task(name=keys.EXECUTE_TASK, shared=False, typing=False, **options)(execute)
