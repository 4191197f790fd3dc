"""Run one generation of one execution against its journal."""

import asyncio
import dataclasses
import time
from collections.abc import Callable, Coroutine
from typing import Any

from orchestrator.errors import MissingCodeError, OrchestratorError
from orchestrator.replay import awaiting
from orchestrator.replay.calls import Calls, Child
from orchestrator.replay.journal import START, Completion, Journal, RecordedCall
from orchestrator.replay.recorder import Host, Recorder
from orchestrator.replay.scheduler import Scheduler, Task
from orchestrator.replay.shared_locks import track_locks
from orchestrator.values.digest import digest

Body = Callable[[], Coroutine[Any, Any, None] | None]
"""Runs a blocking node to its end, or gives the coroutine of any other."""

Deadline = Callable[[], float | None]
"""When a leaf's time is up, on the monotonic clock. It moves if another leaf holds up the process."""

TIMER = "(timer)"
_CENTURY = 100 * 365 * 86400
_CLEAN_UP_SECONDS = 1.0


class Overrun(BaseException):
    """Interrupts a node that is past its timeout."""


class Unwanted(BaseException):
    """Interrupts a node that goes on blocking after it was cancelled, or a parent whose worker is stopping."""


def _passed(deadline: Deadline) -> bool:
    return (due := deadline()) is not None and time.monotonic() >= due


@dataclasses.dataclass(frozen=True)
class Suspended:
    needed: int


@dataclasses.dataclass(frozen=True)
class Returned:
    pass


@dataclasses.dataclass(frozen=True)
class Raised:
    """`fatal` holds the positions of the completions that the error came from, which a retry does again.

    It is empty for the node's own error. `START` stands in for a completion that has to stay as it is.
    """

    error: BaseException
    fatal: list[int]


@dataclasses.dataclass(frozen=True)
class Diverged:
    recorded: list[RecordedCall]


@dataclasses.dataclass(frozen=True)
class Interrupted:
    """A leaf that was cancelled from outside."""


Outcome = Suspended | Returned | Raised | Diverged | Interrupted


class Replay:
    """`steps` is how many steps of this generation have been committed; those are replayed without effects."""

    def __init__(self, id: str, journal: Journal, host: Host, steps: int) -> None:
        assert journal.generation
        self.journal, self.generation = journal, journal.generation
        self.calls = Calls(id, journal)
        self.recorder = Recorder(journal, host)
        self.steps = 0
        self.now_ms = self.generation.at
        self.context = object()
        self.end_of_step: Callable[[], None] = lambda: None
        self.closed = False
        self.limit: int | None = None
        """How many children may be in flight. The store holds back the rest."""
        self._committed = steps
        self._scheduler: Scheduler | None = None
        self._main: Task | None = None
        self._halt: BaseException | None = None
        self._origins: dict[int, tuple[BaseException, int]] = {}
        self._timer_fired: int | None = None
        self._stopped = False

    @property
    def is_parent(self) -> bool:
        return self._scheduler is not None and self._scheduler.durable

    # What the node's code does.

    def call(self, child: Child, group: object | None = None, code: Any = None) -> "asyncio.Future[Completion]":
        """A task that runs only `code`, under one `gather`, is grouped with that gather's others."""
        scheduler = self._parenting()
        future: asyncio.Future[Completion] = scheduler.loop.create_future()
        if self.closed or self._halt:
            return future

        def listener(done: Completion) -> None:
            if not future.done():
                future.remove_done_callback(withdraw)
                future.set_result(done)

        def withdraw(_: object) -> None:
            self.calls.withdraw(id, listener)

        self.recorder.save_writes()
        group = group or (code and scheduler.sole_gather(code))
        id = self.calls.make(child, listener, group, scheduler.current_lineage())
        future.add_done_callback(withdraw)
        return future

    def listen(self, child: Child, listener: Callable[[Completion], None], group: object | None = None) -> None:
        """A call without a future: for parents that make very many and never cancel one."""
        scheduler = self._parenting()
        self.recorder.save_writes()
        self.calls.make(child, listener, group, scheduler.current_lineage())

    def become_parent(self) -> None:
        self._parenting()

    def _parenting(self) -> Scheduler:
        scheduler = self._scheduler
        if scheduler is None or scheduler.loop.active is not scheduler or (self.closed and not scheduler.durable):
            raise OrchestratorError(
                "ctx.run_node, ctx.sleep and the like work only in the node's own coroutine. Declare the node with "
                "`async def` and await them there, not in a thread or under asyncio.run."
            )
        if not scheduler.durable:
            scheduler.become_parent(self._set_timer)
        return scheduler

    def _set_timer(self, seconds: float, fire: Callable[[int], None]) -> Callable[[], object]:
        if self.closed:
            return lambda: None
        delay = round(min(seconds, _CENTURY) * 1000)

        def listener(done: Completion) -> None:
            self._timer_fired = done.position
            fire(done.position)

        id = self.calls.make(Child(TIMER, digest(TIMER, str(delay)), delay_ms=delay), listener, None, "")
        return lambda: self.calls.withdraw(id, listener)

    def blame(self, error: BaseException, done: Completion) -> None:
        """Note that `error` is a child's."""
        self._origins[id(error)] = (error, done.position)

    def halt(self, error: BaseException) -> None:
        """End the execution with `error`, whatever its code catches."""
        self._halt = self._halt or error

    async def stop(self) -> None:
        """End a parent without an error. This never returns, so there is nothing for its code to catch."""
        self._stopped = True
        await self._parenting().loop.create_future()

    # What the engine does.

    def start(self, body: Body, deadline: Deadline = lambda: None) -> Outcome | None:
        """Run the first step. Gives the outcome of a leaf; a parent goes on with `advance`."""
        awaiting.halt.set(self.halt)
        track_locks()
        self.calls.catch_up()
        self.recorder.begin_step(START, self._committed > 0)
        self.steps = 1
        try:
            coroutine = body()
            if coroutine is not None:
                self._scheduler = Scheduler(skip_sleeps=self.journal.length > 0, drop=self.close)
                self._main = self._scheduler.start(coroutine)
                if stopped := self._run_leaf(self._scheduler, self._main, deadline):
                    return stopped
            self._end_step()
        except BaseException as error:
            self.halt(error)
        if self.is_parent:
            return None
        if _passed(deadline):
            return Raised(Overrun(), [])
        return self._outcome(set())

    def _run_leaf(self, scheduler: Scheduler, main: Task, deadline: Deadline) -> Outcome | None:
        scheduler.drain()
        # A detached task that holds the context may yet call a child. Others are a library's, and are left to run.
        while not scheduler.durable and (not main.done() or (not self._error() and scheduler.holds(self.context))):
            if _passed(deadline):
                return self._interrupt(scheduler, main, Raised(Overrun(), []))
            if self.recorder.host.cancelled():
                return self._interrupt(scheduler, main, Interrupted())
            scheduler.wait(deadline())
            scheduler.drain()
        return None

    def _interrupt(self, scheduler: Scheduler, main: Task, outcome: Outcome) -> Outcome:
        tasks, until = list(scheduler.tasks), time.monotonic() + _CLEAN_UP_SECONDS
        scheduler.drain(lambda: [task.cancel() for task in tasks])
        while not main.done() and not scheduler.durable and time.monotonic() < until:
            scheduler.wait(until)
            scheduler.drain()
        return outcome

    def advance(self, steps: int, optional: set[str] | None = None) -> Outcome:
        """Feed the journal's new completions, one at a time. Calls to `optional` children need not be made again."""
        assert self._scheduler
        optional = optional or set()
        self._committed = steps
        self.calls.catch_up()
        while not self._ended() and (done := self.calls.next_completion(optional)):
            self.recorder.begin_step(done.position, self.steps < self._committed)
            self.steps += 1
            self.now_ms, self._timer_fired = max(self.now_ms, done.at), None
            self._scheduler.elapsed = (self.now_ms - self.generation.at) / 1000
            try:
                self._scheduler.drain(lambda: self.calls.deliver(done))
                self._end_step()
            except BaseException as error:
                self.halt(error)
        return self._outcome(optional)

    def _end_step(self) -> None:
        if self._error() is None:
            self.end_of_step()
            self.recorder.save_writes()

    def _error(self) -> BaseException | None:
        if self._halt or self._main is None or self._scheduler is None:
            return self._halt
        if self._scheduler.fault or not self._main.done():
            return self._scheduler.fault
        if self._main.cancelled():
            return asyncio.CancelledError("The node's own task was cancelled")
        self._halt = self._main.exception() or self._scheduler.unnoticed_error()
        return self._halt

    def _ended(self) -> bool:
        if self._error() is not None or self._stopped or not self.is_parent:
            return True
        assert self._main and self._scheduler
        return self._main.done() and not (self._scheduler.tasks and self.calls.pending)

    def _outcome(self, optional: set[str]) -> Outcome:
        error = self._error()
        if isinstance(error, MissingCodeError):
            return Raised(error, [])
        if unmade := self.calls.unmade(optional):
            return Diverged(unmade)
        if error is not None:
            return Raised(error, self._fatal(error))
        if self._ended():
            return Returned()
        assert self._scheduler
        if not self.calls.pending:
            return Raised(self._scheduler.deadlock(), [])
        return Suspended(1 if self._scheduler.unbatched else self.calls.needed())

    def _fatal(self, error: BaseException) -> list[int]:
        """An error that was only being handled is not the cause, once the parent has gone on from it.

        Its `except` block may have paid some other way, and a retry that reopened the failure would pay again.
        """
        found, seen, links = [], set(), [(error, True)]
        while links:
            link, is_cause = links.pop()
            if id(link) in seen:
                continue
            seen.add(id(link))
            if (position := self._origin(link)) is not None:
                found.append(position if is_cause or position == self.recorder.position else START)
            elif isinstance(link, BaseExceptionGroup):
                links += [(member, is_cause) for member in link.exceptions]
            elif earlier := link.__cause__ or link.__context__:
                links.append((earlier, is_cause and earlier is link.__cause__))
        return found

    def _origin(self, error: BaseException) -> int | None:
        if id(error) in self._origins:
            return self._origins[id(error)][1]
        if not isinstance(error, TimeoutError) or self._scheduler is None:
            return None
        position = self._scheduler.timer_behind(error)
        return self._timer_fired if position is None else position

    @property
    def error(self) -> BaseException | None:
        return self._error()

    def close(self) -> None:
        """After this, nothing that the node's code does has any effect."""
        self.closed = self.recorder.replaying = True
        if self._scheduler:
            self._scheduler.close()
