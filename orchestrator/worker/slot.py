"""One execution's place in a pool process."""

import concurrent.futures
import contextvars
import dataclasses
import sys
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

import greenlet

from orchestrator.replay.loop import Loop
from orchestrator.replay.replay import Overrun, Unwanted
from orchestrator.store.protocol.commands import FIRST_BLOB, Finished
from orchestrator.store.work import Lease
from orchestrator.worker.alarm import Alarm
from orchestrator.worker.blockers import Blockers
from orchestrator.worker.brief import BriefNodes
from orchestrator.worker.django_connections import closing_afterwards
from orchestrator.worker.lookout import Lookout

T = TypeVar("T")


@dataclasses.dataclass
class Batch:
    """Turns that are committed in one call."""

    slots: list["Slot"] = dataclasses.field(default_factory=list)
    turns: list[Finished] = dataclasses.field(default_factory=list)
    blobs: list[str] = dataclasses.field(default_factory=list)
    weight: float = 0
    """In units of one plain turn's work for Redis."""

    def blob(self, text: str) -> int:
        self.blobs.append(text)
        self.weight += len(text) / 30_000
        return FIRST_BLOB + len(self.blobs) - 1


class Process(Protocol):
    """What a slot needs of `Slots`."""

    loop: Loop
    alarm: Alarm
    blockers: Blockers
    brief: BriefNodes
    lookout: Lookout
    threads: concurrent.futures.ThreadPoolExecutor
    in_flight: int
    may_exit: bool
    grace: float
    leased: set["Slot"]
    waiting: set["Slot"]
    begun: set["Slot"]
    spent: bool
    broken: bool

    def make_ready(self, slot: "Slot") -> None: ...


class Slot(greenlet.greenlet):
    """A greenlet, so that the code that runs an execution can be plain blocking code, Celery's tracer included."""

    def __init__(self, process: Process, task: Callable[["Slot"], object], lease: Lease | None) -> None:
        super().__init__(lambda: task(self))
        self.gr_context = contextvars.copy_context()
        self.process, self.lease = process, lease
        self.alone = False
        self.deadline: float | None = None
        self.halt: Callable[[BaseException], None] | None = None
        """Set while the node's code may be interrupted."""
        self.revoked_at: float | None = None
        self.took = False
        self._resumed = self._longest = 0.0
        self._imported = 0

    # What the process asks.

    def resume(self) -> None:
        self._begin_step()
        if self.deadline is not None:
            self._set_alarm(self.deadline)
        self.switch()

    def wake(self) -> None:
        if self in self.process.waiting:
            self.process.waiting.remove(self)
            self.process.make_ready(self)

    def interrupt(self, error: type[BaseException], blocked_for: float = 0) -> None:
        """Call in a signal handler."""
        if self.halt and greenlet.getcurrent() is self and time.monotonic() - self._resumed >= blocked_for:
            self.halt(raised := error())
            raise raised

    # What an execution's turn asks.

    def may_run(self, node: str, blocks: bool, suspect: bool) -> bool:
        """False if it needs the process to itself, and others are there."""
        process = self.process
        self.alone, self.revoked_at, self._longest = blocks or suspect or node in process.blockers, None, 0.0
        self._begin_step()
        if len(process.leased) == 1:
            return True
        assert self.lease
        process.lookout.begin()
        return not self.alone or (blocks and "alone" in self.lease.execution and not suspect and not process.begun)

    def end_turn(self) -> None:
        self.process.lookout.end()
        self.process.begun.discard(self)

    def note_time(self, node: str, spec: str, blocks: bool) -> None:
        """Of a leaf's turn."""
        self._end_step()
        if self.process.in_flight > 1 and blocks:
            self.process.brief.note(spec, self._longest)
        elif self.process.in_flight > 1:
            self.process.blockers.note(node, self._longest)

    def set_deadline(self, deadline: float | None) -> None:
        self.deadline = deadline
        if deadline is None:
            self.process.alarm.clear()
        else:
            self._set_alarm(deadline)

    def wait(self, until: float | None) -> None:
        """Let the others run, until `wake` or that time."""
        self.process.lookout.end()
        self.process.begun.add(self)
        timer = None if until is None else self.process.loop.real_call_at(until, self.wake)
        self.process.waiting.add(self)
        self._give_way()
        if len(self.process.leased) > 1:
            self.process.lookout.begin()
        if timer:
            timer.cancel()

    def in_thread(self, body: Callable[[], T]) -> T:
        """A thread cannot be stopped. One that is given up on is left to run, and its process is replaced."""
        loop, deadline, self.halt = self.process.loop, self.deadline, None
        future = self.process.threads.submit(contextvars.copy_context().run, closing_afterwards, body)
        future.add_done_callback(lambda _: loop.call_soon_threadsafe(self.wake, context=contextvars.Context()))
        self.set_deadline(None)
        while not future.done():
            limits = [deadline, self.revoked_at and self.revoked_at + self.process.grace]
            if (until := min(filter(None, limits), default=None)) and time.monotonic() >= until:
                self.process.spent = True
                raise Overrun if until == deadline else Unwanted
            self.wait(until)
        return future.result()

    def commit(self, batch: Batch, turn: Finished) -> bool:
        """Whether it took effect. `lease` is then what to run next."""
        batch.slots.append(self)
        batch.turns.append(turn)
        batch.weight += 1 + len(turn["turn"].get("calls", ()))
        self._give_way()
        return self.took

    def _set_alarm(self, deadline: float) -> None:
        # Starting the watchdog's thread at every step is too dear among hundreds. The main process stands in for it.
        self.process.alarm.set(deadline, self.process.may_exit and len(self.process.leased) == 1)

    def _begin_step(self) -> None:
        self._resumed, self._imported = time.monotonic(), len(sys.modules)

    def _end_step(self) -> None:
        if len(sys.modules) == self._imported:  # An import happens once.
            self._longest = max(self._longest, time.monotonic() - self._resumed)

    def _give_way(self) -> None:
        self._end_step()
        self.process.alarm.clear()
        assert self.parent is not None
        if not self.process.broken:
            self.parent.switch()
        if self.process.broken:
            raise greenlet.GreenletExit
