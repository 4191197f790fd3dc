"""The slots of one pool process: whose turn it is, and the commits that they share."""

import collections
import concurrent.futures
import contextlib
import logging
import resource
import sys
import time
from collections.abc import Callable, Sequence

from orchestrator.errors import OrchestratorError, UnavailableError
from orchestrator.replay.loop import thread_loop
from orchestrator.replay.replay import Overrun, Unwanted
from orchestrator.settings import Settings
from orchestrator.store import work
from orchestrator.store.work import Holder, Lease
from orchestrator.worker.alarm import Alarm
from orchestrator.worker.blockers import LONG_SECONDS, Blockers
from orchestrator.worker.brief import BriefNodes
from orchestrator.worker.lookout import Lookout
from orchestrator.worker.slot import Batch, Slot

logger = logging.getLogger("orchestrator")

Task = Callable[[Slot], object]

GRACE_LEASES = 3
"""How long a cancelled leaf that blocks may go on, so that a payment that it does make is recorded."""
_BATCH = 50
_ROUND_SECONDS = 0.02
_POLL_SECONDS = 0.05
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Slots:
    """`may_exit` says that the process runs nothing but flows and will be replaced, so a hung node may end it."""

    def __init__(self, holder: Holder, settings: Settings, queues: Sequence[str], may_exit: bool = False) -> None:
        self.holder, self.in_flight, self.may_exit = holder, settings.in_flight, may_exit
        self._lease_seconds = settings.lease_seconds
        self.grace = GRACE_LEASES * settings.lease_seconds
        self.loop, self.blockers = thread_loop(), Blockers()
        self.brief, self.lookout = BriefNodes(), Lookout(self._hand_over)
        self.alarm = Alarm(lambda: self.interrupt(Overrun))
        self.threads = concurrent.futures.ThreadPoolExecutor(max(self.in_flight, 32))
        self.leased: set[Slot] = set()
        self.waiting: set[Slot] = set()
        self.begun: set[Slot] = set()
        """Those whose node has awaited something, and has not ended."""
        self.spent = False
        """The process takes no more work, and is to be replaced."""
        self.broken = False
        self._queues, self._most_memory = collections.deque(queues), settings.max_process_memory
        self._ready: collections.deque[Slot] = collections.deque()
        self._batches: collections.deque[Batch] = collections.deque()
        self._running: Slot | None = None
        self._appetite, self._failures = 1, 0
        self._next_take = self._next_try = self._next_look = self._pause = 0.0
        if self.in_flight > 1:
            self.loop.set_default_executor(self.threads)

    def serve(self, first: Task, further: Task, wants_more: Callable[[], bool]) -> None:
        """Run `first`, and `further` for each message that is taken meanwhile. Returns when all have ended."""
        self.loop, self.broken = thread_loop(), False
        self._ready.append(Slot(self, first, None))
        try:
            while self._ready or self._batches or self.waiting:
                self._run_ready()
                self._commit(further, wants_more)
                if self.waiting or (self._batches and not self._ready):
                    self._run_loop()
        except BaseException:
            self._abandon()
            raise

    def hold(self, slot: Slot, lease: Lease | None) -> None:
        slot.lease = lease
        if lease:
            self.leased.add(slot)
        else:
            self.leased.discard(slot)

    def make_ready(self, slot: Slot) -> None:
        self._ready.append(slot)
        if self._running is None:
            self.loop.stop()

    def open_batch(self) -> Batch:
        """Add a turn to it before giving way."""
        if not self._batches or self._batches[-1].weight >= _BATCH:
            self._batches.append(Batch())
        return self._batches[-1]

    def interrupt(self, error: type[Overrun | Unwanted], blocked_for: float = 0) -> None:
        if self._running is not None:
            self._running.interrupt(error, blocked_for)

    def _run_ready(self) -> None:
        """The more promptly they give way, the more messages are taken at once. So heavy work is left to others."""
        began, outer = time.monotonic(), self.loop.waiter
        while self._ready and (time.monotonic() - began < _ROUND_SECONDS or not self._batches):
            self._running = self.loop.waiter = slot = self._ready.popleft()
            resumed = time.monotonic()
            try:
                slot.resume()
            finally:
                self._running, self.loop.waiter = None, outer
            self._make_up(resumed, slot)
        quick = time.monotonic() - began < _ROUND_SECONDS
        self._appetite = min(self._appetite + 1 + self._appetite // 2, _BATCH) if quick else self._appetite // 2 or 1

    def _make_up(self, since: float, cause: Slot | None = None) -> None:
        """Time for which the process stood still counts against no other's timeout."""
        if (lost := time.monotonic() - since) > LONG_SECONDS:
            for slot in self.leased:
                if slot.deadline is not None and slot is not cause:
                    slot.deadline += lost

    def _room(self, committing: Sequence[Slot]) -> int:
        if self._most_memory and self.may_exit and not self.spent:
            self.spent = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT > self._most_memory
        others = len(self.leased) - len(committing)
        alone = others == 1 and any(slot.alone for slot in self.leased.difference(committing))
        return 0 if alone or (self.spent and self.may_exit) else self.in_flight - others

    def _commit(self, further: Task, wants_more: Callable[[], bool]) -> None:
        now = time.monotonic()
        if now < self._next_try or not (self._batches or (self.waiting and now >= self._next_take)):
            return
        batch = self._batches[0] if self._batches else Batch()
        room = self._room(batch.slots) if wants_more() else 0
        take = min(room, self._appetite) if len(self._batches) < 2 and len(self._ready) < _BATCH else 0
        self._pause = min(self._pause * 2 + 0.001, _POLL_SECONDS)
        self._next_take = now + self._pause
        if not take and not batch.turns:
            return
        taken = self._send(batch, take, room)
        self._make_up(now)
        # Those that block go first, while no other has begun.
        for lease in sorted(taken, key=lambda lease: "alone" not in lease.execution):
            self._ready.append(slot := Slot(self, further, lease))
            self.hold(slot, lease)
            self._pause = self._next_take = 0.0

    def _send(self, batch: Batch, take: int, room: int) -> list[Lease]:
        """Gives what it took. The batch stays first if Redis is away."""
        self._queues.rotate()
        busy = len(self.leased) > len(batch.slots)
        taking = {"queues": list(self._queues), "take": take, "room": room, "busy": busy, "brief": self.brief.specs}
        try:
            ends, taken = self.holder.commit(batch.turns, batch.blobs, **taking)
        except UnavailableError as error:
            if self._failures % 60 == 1:
                logger.warning("%s Trying again.", error)
            self._next_try = time.monotonic() + min(0.05 * self._failures, 0.5)
            self._failures += 1
            return []
        except OrchestratorError:  # A record that the script trips over. After two losses its execution runs alone.
            logger.exception("A commit failed, so its nodes run again.")
            for slot in batch.slots:
                assert slot.lease
                self.holder.give_up(slot.lease)
            ends, taken = [(False, None)] * len(batch.slots), []
        self._failures = 0
        if batch.turns:
            self._batches.popleft()
        for slot, (slot.took, following) in zip(batch.slots, ends, strict=True):
            self.hold(slot, following)
            self._ready.append(slot)
        return taken

    def _hand_over(self, seconds: float) -> None:
        """While a node holds up the process, record what is finished and give back what has not begun.

        After a lease's time, those that have begun are given back too, as those of a frozen worker would be.
        """
        for _ in range(len(self._batches)):
            self._send(self._batches[0], 0, 0)
        if unbegun := [slot for slot in list(self._ready) if slot.lease and slot not in self.begun]:
            self.holder.give_back([slot.lease for slot in unbegun if slot.lease], unused=True)
            for slot in unbegun:
                self.hold(slot, None)
        running = self._running
        stalled = [slot for slot in self.begun if slot is not running and not slot.revoked_at]
        if stalled and seconds > self._lease_seconds and running is not None and running.lease:
            name = running.lease.execution["name"]
            logger.warning("%s still blocks the event loop, so %d other leaves run again.", name, len(stalled))
            self.holder.give_back([slot.lease for slot in stalled if slot.lease])
            for slot in stalled:
                slot.revoked_at = time.monotonic()
                slot.wake()

    def _run_loop(self) -> None:
        now = time.monotonic()
        if now >= self._next_look:
            self._next_look = now + 0.2 + len(self.waiting) / 500
            self._find_revoked(now)
        due = self._next_try if self._batches else min(max(self._next_take, self._next_try), self._next_look)
        self.loop.wait(now if self._ready else due)

    def _find_revoked(self, now: float) -> None:
        watched = [(s, s.lease) for s in self.waiting if s.lease and not s.revoked_at and now - s.lease.since > 0.1]
        if not watched or self._failures:
            return
        with contextlib.suppress(UnavailableError):
            records = work.executions(self.holder.store, [(lease.key, lease.id) for _, lease in watched])
            for (slot, lease), record in zip(watched, records, strict=True):
                if work.is_revoked(record, lease.slot):
                    slot.revoked_at = now
                    slot.wake()
        self._make_up(now)

    def _abandon(self) -> None:
        self.broken = True
        for slot in [*self._ready, *self.waiting, *(slot for batch in self._batches for slot in batch.slots)]:
            if slot:  # It has begun and not ended.
                with contextlib.suppress(BaseException):
                    slot.switch()
        for held in (self._ready, self._batches, self.waiting, self.begun, self.leased):
            held.clear()
