"""The tasks and timers of one execution: real while it is a leaf, recorded once it is a parent."""

import asyncio
import collections
import contextlib
import contextvars
import functools
import heapq
import itertools
import sysconfig
import time
import traceback
from collections.abc import Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any

from orchestrator.errors import OrchestratorError
from orchestrator.replay.loop import Waiter, owner, thread_loop
from orchestrator.values.digest import digest

SetTimer = Callable[[float, Callable[[int], None]], Callable[[], object]]
"""Takes seconds and what to call then, with the position in the journal; gives the way to call it off."""

_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]), "<")


class Task(asyncio.Task[Any]):
    """Hashes by order of creation, so that a set of tasks iterates alike on every replay."""

    def __init__(self, scheduler: "Scheduler", coroutine: Any, options: dict[str, Any]) -> None:
        # asyncio's weak set of all tasks keeps the first hash. Every execution has a task 1, and those would collide.
        self.scheduler, self.number = scheduler, id(self) >> 4
        self.lineage = scheduler.lineage_of(coroutine)
        self.offspring: dict[str, int] = {}
        self.watchers: list[Any] = []
        self.batched = False
        super().__init__(coroutine, loop=scheduler.loop, **options)
        self.number = scheduler.spawned
        self._log_destroy_pending = False
        super().add_done_callback(scheduler.on_task_done)

    def __hash__(self) -> int:
        return self.number

    def add_done_callback(self, fn: Any, /, *, context: Any = None) -> None:
        self.watchers.append(fn)
        self.scheduler.unbatched |= self.batched
        super().add_done_callback(fn, context=context)


class _Timer(asyncio.TimerHandle):
    call_off: Callable[[], object] | None = None
    callback: Any
    delay: float
    turn: tuple[float, int]
    """Orders a leaf's timers as if only its sleeps took time, which is all that a replay knows."""

    @property
    def is_sleep(self) -> bool:
        return getattr(self.callback, "__name__", "") == "_set_result_unless_cancelled"

    def cancel(self) -> None:
        call_off, self.call_off = self.call_off, None
        asyncio.Handle.cancel(self)
        if call_off:
            call_off()


class Scheduler:
    def __init__(self, skip_sleeps: bool, drop: Callable[[], None]) -> None:
        """`drop` closes the whole replay."""
        self.drop = drop
        self.loop = thread_loop()
        self.spawned = 0
        self.tasks: dict[Task, None] = {}
        self.elapsed = 0.0
        self.fault: OrchestratorError | None = None
        self.unbatched = False
        self.locks: collections.Counter[Any] = collections.Counter()
        """The permits that it holds of asyncio's locks and semaphores."""
        self._waiter: Waiter | None = None
        self._skip_sleeps = skip_sleeps
        self._failed: list[Task] = []
        self._ready: collections.deque[asyncio.Handle] = collections.deque()
        self._real_timers: dict[int, _Timer] = {}
        self._ripe: list[tuple[tuple[float, int], _Timer]] = []
        self._slept, self._timer_numbers = 0.0, itertools.count()
        self._timeouts: dict[int, tuple[object, int]] = {}
        self._set_timer: SetTimer | None = None
        self._told = time.monotonic()
        self.closed = False

    @property
    def durable(self) -> bool:
        return self._set_timer is not None

    # What the loop asks of an owner.

    def soon(self, handle: asyncio.Handle, callback: Any) -> bool:
        if self.durable and self.loop.active is not self:
            # The world may not move a parent. A shared connection's housekeeping still has to run.
            return getattr(getattr(callback, "__self__", None), "scheduler", None) is self
        if self.closed and not self.durable:
            return False
        self._ready.append(handle)
        if self._waiter:
            self._waiter.wake()
        return True

    def later(self, when: float, callback: Any, args: Any, context: Any) -> asyncio.TimerHandle | None:
        if not self.durable and not getattr(callback, "__module__", "").startswith("asyncio"):
            return None  # A library's own timer is no part of the history.
        timer = _Timer(when, callback, args, self.loop, context)
        # The subtraction leaves noise that depends on this machine's clock, and the delay is part of the history.
        timer.callback, timer.delay = callback, round(max(0.0, when - self._told - self.elapsed), 6)
        if self._set_timer:
            timer.call_off = self._set_timer(timer.delay, functools.partial(self._fire_recorded, timer))
            return timer
        timer.turn = (round(self._slept + timer.delay, 6), next(self._timer_numbers))
        real = self.loop.real_call_at(when, lambda: self._ripen(timer))
        self._real_timers[id(timer)] = timer

        def call_off() -> None:
            real.cancel()
            self._real_timers.pop(id(timer), None)

        timer.call_off = call_off
        return timer

    def spawn(self, coroutine: Any, options: dict[str, Any]) -> Task:
        self.spawned += 1
        task = Task(self, coroutine, options)
        self.tasks[task] = None
        return task

    def time(self) -> float:
        if not self.durable:
            self._told = time.monotonic()
        return self._told + self.elapsed

    def before_real_io(self) -> None:
        if self.durable:
            self.fault = self.fault or _real_io_error(traceback.extract_stack())
            raise self.fault

    def on_task_done(self, task: Any) -> None:
        self.tasks.pop(task, None)
        if task._log_traceback:  # It failed, and nobody has looked yet.
            self._failed.append(task)

    def _ripen(self, timer: _Timer) -> None:
        """Timers that are due together fire one at a time, as on a replay: the first may make this a parent."""
        if self._waiter:
            heapq.heappush(self._ripe, (timer.turn, timer))
            self._waiter.wake()
        else:
            self._fire_real(timer)

    def _fire_real(self, timer: _Timer) -> None:
        call_off, timer.call_off = timer.call_off, None
        if call_off:
            call_off()
            self._slept = max(self._slept, timer.turn[0])
            self._ready.append(timer)
            if self.closed:
                self.drain()

    def _fire_recorded(self, timer: _Timer, position: int) -> None:
        timer.call_off = None
        self._ready.append(timer)
        if not timer.is_sleep:  # `wait_for` holds the handle, and `timeout` is the owner of the callback.
            holder = getattr(timer.callback, "__self__", timer)
            self._timeouts[id(holder)] = (holder, position)

    # What the replay asks of a scheduler.

    def start(self, coroutine: Coroutine[Any, Any, Any]) -> Task:
        self._context = contextvars.copy_context()
        self._context.run(owner.set, self)
        return self.spawn(coroutine, {"context": self._context})

    def drain(self, first: Callable[[], object] | None = None) -> None:
        """Run until nothing can move."""
        loop, ready = self.loop, self._ready
        active, running = loop.active, asyncio._get_running_loop()
        loop.active = self
        asyncio._set_running_loop(loop)
        try:
            if first:
                first()
            while ready:
                handle = ready.popleft()
                if not handle.cancelled():
                    handle._run()
        finally:
            loop.active = active
            asyncio._set_running_loop(running)

    def wait(self, until: float | None) -> None:
        """As a leaf, give the real world a moment. A replay skips the sleep that is due next."""
        if self._skip_sleeps and self._real_timers:
            timer = min(self._real_timers.values(), key=lambda timer: timer.turn)
            if timer.is_sleep:
                return self._fire_real(timer)
        if not self._ripe:
            self._run_loop(until)
        if self._ripe:
            self._fire_real(heapq.heappop(self._ripe)[1])

    def _run_loop(self, until: float | None) -> None:
        self._waiter = self.loop.waiter or self.loop
        try:
            self._waiter.wait(until)
        finally:
            self._waiter = None

    def become_parent(self, set_timer: SetTimer) -> None:
        """Pending sleeps and timeouts start over as durable timers."""
        self._set_timer = set_timer
        self._ripe.clear()
        for timer in list(self._real_timers.values()):
            assert timer.call_off
            timer.call_off()
            timer.call_off = set_timer(timer.delay, functools.partial(self._fire_recorded, timer))

    def current_lineage(self) -> str:
        task = asyncio.current_task(self.loop)
        return task.lineage if isinstance(task, Task) else ""

    def lineage_of(self, coroutine: Any) -> str:
        """Names a new task by the tasks that led to it, so that the order in which branches end does not matter."""
        spawner = asyncio.current_task(self.loop)
        if not isinstance(spawner, Task):
            return ""
        kind = getattr(coroutine, "__qualname__", "")  # Counted by kind, as a library's own tasks vary in number.
        spawner.offspring[kind] = spawner.offspring.get(kind, 0) + 1
        lineage = f"{spawner.lineage}/{kind} {spawner.offspring[kind]}"
        return lineage if len(lineage) < 100 else digest(lineage)

    def timer_behind(self, error: TimeoutError) -> int | None:
        """The position of the timer for which asyncio raised `error`, however much has happened since."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1:]
        held = (v for f in frames if f.f_globals["__name__"].startswith("asyncio.") for v in f.f_locals.values())
        return next((self._timeouts[id(value)][1] for value in held if id(value) in self._timeouts), None)

    def sole_gather(self, code: Any) -> object | None:
        """The `gather` that alone awaits the current task, if that task runs nothing but `code`.

        The success of such a task runs none of the parent's code until the gather's last one.
        """
        task = asyncio.current_task(self.loop)
        if (
            not isinstance(task, Task)
            or len(task.watchers) != 1
            or getattr(task.get_coro(), "cr_code", None) is not code
        ):
            return None
        task.batched = getattr(task.watchers[0], "__qualname__", "") == "gather.<locals>._done_callback"
        return task.watchers[0] if task.batched else None

    def holds(self, value: object) -> bool:
        """Whether a live task has `value` among its variables."""
        frames = (getattr(task.get_coro(), "cr_frame", None) for task in self.tasks)
        return any(held is value for frame in frames if frame for held in frame.f_locals.values())

    def unnoticed_error(self) -> BaseException | None:
        errors = (task.exception() for task in self._failed if task._log_traceback)
        return next((error for error in errors if isinstance(error, Exception)), None)  # Others are signals.

    def deadlock(self) -> OrchestratorError:
        frames = []
        coroutine: Any = next(reversed(self.tasks)).get_coro()
        while frame := getattr(coroutine, "cr_frame", None):
            frames.append(traceback.FrameSummary(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
            coroutine = coroutine.cr_await
        return _real_io_error(frames)

    def close(self) -> None:
        """A parent's coroutines are closed here and now, not by the garbage collector inside some other run."""
        self.closed = True
        for task in self._failed:
            task.exception()
        while self._ripe:
            self._fire_real(self._ripe.pop()[1])
        if self.durable and (self.tasks or self.locks):
            self._context.copy().run(self.drain, self._close_coroutines)

    def _close_coroutines(self) -> None:
        for task in self.tasks if self.locks else ():  # Or a permit would be handed to a task that is about to close.
            if type(awaited := task._fut_waiter) is asyncio.Future:  # type: ignore[attr-defined]
                awaited.cancel()
        for task in list(self.tasks):
            for _ in range(20):  # Each `await` in a `finally` refuses once.
                with contextlib.suppress(BaseException):
                    task.get_coro().close()
                    break
        for lock in list(self.locks.elements()):
            lock.release()
        self.locks.clear()
        self.tasks.clear()
        self._ready.clear()


def _real_io_error(frames: Iterable[traceback.FrameSummary]) -> OrchestratorError:
    lines = [f" at {f.filename}, line {f.lineno}" for f in frames if not f.filename.startswith(_LIBRARIES)]
    return OrchestratorError(
        f"A parent awaits something that cannot be replayed{lines[-1] if lines else ''}. After its first ctx.run_node "
        "or ctx.sleep it may await only children and timers: move the I/O into a node and call that with ctx.run_node."
    )
