"""The one Celery task. Its message names an execution, and all else is in Redis."""

import os
import threading
from typing import Any

from billiard.common import terminate_handler_fired
from celery import Celery, signals

from orchestrator.store.protocol import keys
from orchestrator.store.work import Slot
from orchestrator.worker.celery.flower import NodeFailed, failure_in, show_failed_parent
from orchestrator.worker.celery.streaks import Streaks
from orchestrator.worker.duties.dead_slots import this_slot_name
from orchestrator.worker.executor import Executor
from orchestrator.worker.shared import Shared
from orchestrator.worker.telemetry.observer import Telemetry


def register(app: Celery, shared: Shared) -> Streaks:
    streaks = Streaks(shared.streaks_allowed)
    main_process = os.getpid()
    local = threading.local()

    def this_slot() -> tuple[Slot, Executor]:
        if not hasattr(local, "slot"):
            name, lease_seconds = this_slot_name(), shared.settings.lease_seconds
            local.slot = Slot(shared.store, shared.id, shared.name, name, lease_seconds, streaks, shared.stopping)
            telemetry = Telemetry()
            # A pool's process ends without running `atexit`, where OpenTelemetry would send its last batch.
            signals.worker_process_shutdown.connect(lambda **_: telemetry.flush(), weak=False)
            local.executor = Executor(
                shared.catalog,
                shared.settings,
                local.slot,
                telemetry,
                may_exit=os.getpid() != main_process,
                exiting=terminate_handler_fired,
            )
        return local.slot, local.executor

    def execute(key: str, id: str, sent: int) -> None:
        slot, executor = this_slot()
        shared.busy.mark(threading.get_native_id(), True)
        try:
            turns = executor.turns(key, id, sent)
            failures = [(lease, failure) for lease, verdict in turns if (failure := failure_in(verdict))]
        except Exception:
            slot.release(lost=True)
            raise
        finally:
            shared.busy.mark(threading.get_native_id(), False)
        for lease, failure in failures:
            if lease.id != id and shared.watched:
                show_failed_parent(app, shared.name, lease, failure)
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
    return streaks
