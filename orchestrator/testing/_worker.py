"""A worker without Celery: the engine's own executor and upkeep, fed by hand with the messages that Redis holds."""

import asyncio
import bdb
import collections
import itertools
import json
import math
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Literal

from orchestrator.authoring.catalog import Catalog
from orchestrator.client.schedules import start_due
from orchestrator.settings import Settings
from orchestrator.store import queries, schedules, work
from orchestrator.store.connection import Store
from orchestrator.store.protocol import keys
from orchestrator.store.protocol.commands import Finished
from orchestrator.store.protocol.records import WorkerRecord
from orchestrator.store.upkeep import Upkeep
from orchestrator.store.work import Holder, Lease
from orchestrator.worker.code_version import code_version
from orchestrator.worker.duties.artifact_deletion import drop_unwanted
from orchestrator.worker.executor import Executor, Observer
from orchestrator.worker.slot import Slot
from orchestrator.worker.slots import Slots
from orchestrator.worker.verdict import Verdict

Moment = Literal["before", "after"]
OnCommit = Callable[[Lease, Moment], None]


class Crash(BaseException):
    """Raised by `on_commit` to kill the process there and then."""


class _Holder(Holder):
    on_commit: OnCommit
    slots: Slots

    def commit(self, turns: list[Finished], blobs: Sequence[str], **taking: Any) -> Any:
        tokens = [turn["token"] for turn in turns]
        held = {slot.lease.execution["token"]: slot.lease for slot in self.slots.leased if slot.lease}
        for token in tokens:
            self.on_commit(held[token], "before")
        reply = super().commit(turns, blobs, **taking)
        for token in tokens:
            self.on_commit(held[token], "after")
        return reply


class _StopsTheTest(Observer):
    """Ctrl-C, leaving the debugger and pytest's own verdicts are meant for the test, not for the node's parent."""

    def committed(self, lease: Lease, verdict: Verdict) -> None:
        error = verdict.error
        from_pytest = any(cls.__module__ == "_pytest.outcomes" for cls in type(error).__mro__)
        if error and (from_pytest or isinstance(error, KeyboardInterrupt | bdb.BdbQuit)):
            raise error


class Worker:
    """One process, which serves every queue."""

    def __init__(self, store: Store, settings: Settings, catalog: Catalog, name: str = "test") -> None:
        self.on_commit: OnCommit = lambda lease, moment: None
        self.doubling = False
        self.wants_more: Callable[[], bool] = lambda: settings.in_flight > 1
        self._store, self._settings, self._catalog, self._name = store, settings, catalog, name
        self._code = f"{name}-{code_version(catalog)}"
        self._upkeep = Upkeep(store, name, settings)
        self._doubles: collections.deque[str] = collections.deque()
        self._processes = (f"{uuid.uuid4().hex[:6]}{number}" for number in itertools.count())
        self._new_process()
        self.beat(announce=True)

    def _new_process(self) -> None:
        self.process = next(self._processes)
        holder = _Holder(self._store, self._name, self._name, self.process, self._settings.lease_seconds)
        holder.on_commit = lambda lease, moment: self.on_commit(lease, moment)
        holder.slots = self._slots = Slots(holder, self._settings, sorted({keys.DEFAULT_QUEUE, *self._catalog.queues}))
        self._executor = Executor(self._catalog, self._settings, self._slots, _StopsTheTest())

    def lose_leases(self) -> None:
        """As when the process has died, or seems to have."""
        work.release(self._store, self._name, work.slots_of(self._store, self._name, self.process), died=True)

    def beat(self, announce: bool = False) -> None:
        about: WorkerRecord = {
            "name": self._name, "queues": [keys.DEFAULT_QUEUE], "slots": 1, "ready": True, "code": self._code,
            "flows": sorted(self._catalog.flows), "archive": bool(self._settings.archive_url),
            "limits": self._catalog.limits,
        }  # fmt: skip
        # As with a separate broker, the messages of every queue then come to one list, in the order of sending.
        flows = self._catalog.announcements() if announce else None
        if not self._upkeep.heartbeat(about, False, flows, self._catalog.sensitive)["announced"] and not announce:
            self.beat(announce=True)

    def take_message(self) -> bool:
        """False if there was none. A double comes late: after the message that follows its original."""
        with self._store.guard() as redis:
            message = redis.rpop(self._store.keys.outbox)
        if not message and not self._doubles:
            return False
        due = [message] if message else []
        due += [self._doubles.popleft()] if self._doubles else []
        if message and self.doubling:
            self._doubles.append(message)
        for text in due:
            self.handle(text)
        return True

    def handle(self, message: str) -> None:
        def first(slot: Slot) -> None:
            executor.claim(slot, *json.loads(json.loads(message)["body"])[0])
            run(slot)

        def run(slot: Slot) -> None:
            collections.deque(executor.turns(slot), maxlen=0)

        executor, slots = self._executor, self._slots
        outer = asyncio._get_running_loop()  # That of an async test, which stands still meanwhile.
        asyncio._set_running_loop(None)
        try:
            slots.serve(first, run, self.wants_more)
        except Crash:
            executor.forget()
            self.lose_leases()
            self._new_process()
        finally:
            asyncio._set_running_loop(outer)

    def sweep(self) -> float | None:
        """Seconds until the next timer or schedule, if there is one."""
        while start_due(self._store, self._settings):
            pass
        timer = self._sweep()
        waits = [max(due / 1000 - self.now(), 0.001) for due in schedules.soonest(self._store, 1).values()]
        return min(waits if timer is None else [*waits, timer], default=None)

    def _sweep(self) -> float | None:
        while True:
            swept = self._upkeep.sweep()
            if not drop_unwanted(self._store, self._settings) and swept.get("wait_ms") != 0:
                return swept["wait_ms"] / 1000 if "wait_ms" in swept else None

    def now(self) -> float:
        return queries.now_ms(self._store) / 1000

    def move_clock(self, seconds: float) -> None:
        with self._store.guard() as redis:
            redis.hincrby(self._store.keys.config, "skew", math.ceil(seconds * 1000))
        self.beat()

    def stop(self) -> None:
        outer = asyncio._get_running_loop()
        self._executor.forget()
        asyncio._set_running_loop(outer)
