"""The one Celery task. Its message names an execution, and all else is in Redis.

A pool process that has room takes further messages as it commits, which is a *streak*. Each goes through Celery's
tracer under its own task id, like any other. That spares a synced write and half the CPU, and lets leaves overlap.
"""

import functools
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

import greenlet
from celery import Celery, signals

from orchestrator.replay.replay import Unwanted
from orchestrator.store.protocol import keys
from orchestrator.store.work import Holder
from orchestrator.worker.celery import pool
from orchestrator.worker.celery.flower import NodeFailed, TaskEvents, failure_in, headers
from orchestrator.worker.duties.processes import BLOCKED_SECONDS, INTERRUPT, this_process
from orchestrator.worker.executor import Executor
from orchestrator.worker.shared import Shared
from orchestrator.worker.slot import Slot
from orchestrator.worker.slots import Slots, Task
from orchestrator.worker.telemetry.observer import Telemetry

_STREAK_SECONDS = 0.5
"""After this a process with nothing in flight reports back to Celery."""
_SHARED_APP_SECONDS = 5
"""In an app with tasks of its own, it takes no more after this even with leaves in flight, so that those get a turn."""


class _Runner:
    """One for each pool process, or for each thread of a pool of threads."""

    def __init__(self, app: Celery, shared: Shared, forked: bool) -> None:
        self._app, self._shared, settings = app, shared, shared.settings
        holder = Holder(shared.store, shared.id, shared.name, this_process(), settings.lease_seconds)
        self.slots = Slots(holder, settings, shared.queues, may_exit=forked)
        self._telemetry = Telemetry()
        self._executor = Executor(shared.catalog, settings, self.slots, self._telemetry, pool.is_told_to_exit)
        self._events: TaskEvents | None = None
        # A pool's process ends without running `atexit`.
        for ending in (signals.worker_process_shutdown, signals.worker_shutdown):
            ending.connect(lambda **_: self._flush(), weak=False)

    def serve(self, first: Task, further: Task, wants_more: Callable[[], bool]) -> None:
        self._shared.busy.mark(threading.get_native_id(), True)
        try:
            self.slots.serve(first, further, wants_more)
        finally:
            self._shared.busy.mark(threading.get_native_id(), False)

    def execute(self, slot: Slot, key: str, id: str, sent: int) -> None:
        if slot.lease is None:
            self._executor.claim(slot, key, id, sent, self._shared.stopping)
        if not (first := slot.lease):
            return
        if self._shared.watched and not self._events:
            self._events = TaskEvents(self._app, self._shared.name)
        events = self._events if self._shared.watched else None
        task, own, began = events and events.began(first), None, time.monotonic()
        for lease, verdict in self._executor.turns(slot):
            if lease.id != id and events and failure_in(verdict):
                events.ended(events.began(lease), verdict, 0)
            elif lease.id == id:
                own = verdict
                if events and task and not (slot.lease and slot.lease.id == id):
                    events.ended(task, verdict, time.monotonic() - began)
        if failure := failure_in(own):
            raise failure

    def _flush(self) -> None:
        self._telemetry.flush()
        if self._events:
            self._events.flush()


def register(app: Celery, shared: Shared, own_app: bool) -> None:
    local = threading.local()

    def runner(forked: bool = False) -> _Runner:
        if getattr(local, "pid", None) != os.getpid():
            local.runner, local.pid = _Runner(app, shared, forked), os.getpid()
        return local.runner  # type: ignore[no-any-return]

    def execute(key: str, id: str, sent: int) -> None:
        task = functools.partial(runner().execute, key=key, id=id, sent=sent)
        if isinstance(slot := greenlet.getcurrent(), Slot):
            task(slot)
        else:
            runner().serve(task, task, lambda: False)

    def enable_streaks(**_: Any) -> None:
        if pool.is_forked() and shared.id:
            own = runner(forked=True)
            pool.prepare_process(lambda: own.slots.spent)
            signal.signal(INTERRUPT, lambda *_: own.slots.interrupt(Unwanted, BLOCKED_SECONDS))
            task = app.tasks[keys.EXECUTE_TASK]
            task.__trace__ = functools.partial(_trace_streak, own, task.__trace__, shared, own_app)

    options: dict[str, Any] = {
        # With a late ack a busy process reserves nothing, so work goes to whichever worker is free.
        "acks_late": True,
        "acks_on_failure_or_timeout": True,
        "reject_on_worker_lost": False,
        "ignore_result": True,
        "send_events": False,
        "throws": (NodeFailed,),
        "Request": pool.RequestWithoutTimeLimits,
    }
    app.task(name=keys.EXECUTE_TASK, shared=False, typing=False, **options)(execute)
    signals.worker_process_init.connect(enable_streaks, weak=False)


def _trace_streak(
    runner: _Runner, trace: Any, shared: Shared, own_app: bool, id: str, args: Any, kwargs: Any, request: dict[str, Any]
) -> Any:
    outcomes: list[Any] = []
    began = time.monotonic()

    def first(_: Slot) -> None:
        nonlocal began
        outcomes.append(trace(id, args, kwargs, request))
        began = time.monotonic()  # A parent that took long to replay should get its child, and so its next turn.

    def further(slot: Slot) -> None:
        if not slot.lease:  # It was given back.
            return
        own, place = headers(slot.lease), [slot.lease.key, slot.lease.id, slot.lease.now]
        trace(own["id"], place, {}, request | own | {"args": place, "correlation_id": own["id"]})
        if slot.lease:  # The task never began.
            runner.slots.holder.give_up(slot.lease)
            runner.slots.hold(slot, None)

    def wants_more() -> bool:
        seconds, slots = time.monotonic() - began, runner.slots
        if not shared.streaks_allowed:
            return False
        if not own_app:
            return slots.in_flight > 1 and seconds < _SHARED_APP_SECONDS
        return not outcomes or seconds < _STREAK_SECONDS or len(slots.leased) > 1 or bool(slots.waiting)

    runner.serve(first, further, wants_more)
    return outcomes[0]
