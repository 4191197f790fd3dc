"""One event loop per thread, shared by every execution on it.

A leaf may do real I/O, and a module-level client stays bound to the loop that first used it, so there is only one.
Each callback belongs to the scheduler in its context, and runs only when that scheduler is driven.
"""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, Protocol


class Owner(Protocol):
    def soon(self, handle: asyncio.Handle, callback: Any) -> bool: ...
    def later(self, when: float, callback: Any, args: Any, context: Any) -> asyncio.TimerHandle | None: ...
    def spawn(self, coroutine: Any, options: dict[str, Any]) -> "asyncio.Task[Any]": ...
    def time(self) -> float: ...
    def before_real_io(self) -> None: ...


class Waiter(Protocol):
    """How a leaf waits for the loop."""

    def wait(self, until: float | None) -> None: ...
    def wake(self) -> None: ...


owner: contextvars.ContextVar[Owner | None] = contextvars.ContextVar("orchestrator_owner", default=None)


def _real_io(name: str) -> Any:
    def method(self: "Loop", *args: Any, **keywords: Any) -> Any:
        if self.active:
            self.active.before_real_io()
        return getattr(asyncio.SelectorEventLoop, name)(self, *args, **keywords)

    return method


class Loop(asyncio.SelectorEventLoop):
    active: Owner | None = None
    waiter: Waiter | None = None
    """Set by whoever runs the loop for several leaves. With none, a leaf runs it itself."""

    def wait(self, until: float | None) -> None:
        timer = None if until is None else self.real_call_at(until, self.stop)
        try:
            self.run_forever()
        finally:
            if timer:
                timer.cancel()

    def wake(self) -> None:
        self.stop()

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        found = (owner.get() if context is None else context.get(owner)) or self.active
        if found and found.soon(handle := asyncio.Handle(callback, args, self, context), callback):
            return handle
        return super().call_soon(callback, *args, context=context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        timer = self.active.later(when, callback, args, context) if self.active else None
        return timer or super().call_at(when, callback, *args, context=context)

    def real_call_at(self, when: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
        return super().call_at(when, callback, context=contextvars.Context())

    def create_task(self, coro: Any, **options: Any) -> "asyncio.Task[Any]":
        return self.active.spawn(coro, options) if self.active else super().create_task(coro, **options)

    def time(self) -> float:
        return self.active.time() if self.active else super().time()

    def is_running(self) -> bool:
        return self.active is not None or super().is_running()

    run_in_executor = _real_io("run_in_executor")
    sock_connect = _real_io("sock_connect")
    add_reader = _real_io("add_reader")
    add_writer = _real_io("add_writer")
    subprocess_exec = _real_io("subprocess_exec")
    subprocess_shell = _real_io("subprocess_shell")


_local = threading.local()


def thread_loop() -> Loop:
    if getattr(_local, "pid", None) != os.getpid():
        _local.pid, _local.loop = os.getpid(), Loop()
    loop: Loop = _local.loop
    return loop


def order_as_completed() -> None:
    """Make `asyncio.as_completed` start coroutines in the order given, inside a node.

    It starts them in the order of a set, which follows memory addresses. Behind a semaphore, a replay would then
    admit other calls than the recorded ones. Call this before the flows are imported.
    """
    original = asyncio.tasks.as_completed

    @functools.wraps(original)
    def as_completed(fs: Iterable[Any], **options: Any) -> Any:
        if owner.get() is not None and not asyncio.isfuture(fs) and not asyncio.iscoroutine(fs):
            fs = [asyncio.ensure_future(awaitable) for awaitable in dict.fromkeys(fs)]
        return original(fs, **options)

    asyncio.as_completed = as_completed
