"""asyncio's locks and semaphores at the top level of a module, which all the executions of a process share.

A suspended parent holds nothing, but its coroutine stays in memory, perhaps inside `async with lock`. So when another
execution wants that lock, the parent is dropped from memory. It takes the lock again when it is next replayed.
"""

import asyncio
import functools
import logging
import weakref
from typing import Any

from orchestrator.replay.loop import owner
from orchestrator.replay.scheduler import Scheduler

logger = logging.getLogger("orchestrator")
_users: weakref.WeakKeyDictionary[Any, weakref.WeakSet[Scheduler]] = weakref.WeakKeyDictionary()


def _running() -> Scheduler | None:
    scheduler = owner.get()
    return scheduler if isinstance(scheduler, Scheduler) and scheduler.loop.active is scheduler else None


def _make_way(lock: Any, scheduler: Scheduler) -> None:
    users = _users.setdefault(lock, weakref.WeakSet())
    for other in [user for user in users if user is not scheduler and user.durable]:
        users.discard(other)
        if other.locks[lock] > 0 and not other.closed:
            _warn(type(lock).__name__)
            other.drop()
    if scheduler.durable and lock.locked() and any(user.locks[lock] > 0 for user in users if user is not scheduler):
        scheduler.before_real_io()  # It would wait for another execution's leaf.
    users.add(scheduler)


@functools.cache
def _warn(kind: str) -> None:
    logger.warning(
        "Several executions share an asyncio.%s that a parent holds while it waits. It binds each parent's own tasks "
        "only, and keeps no other run out. For that, give the node a Limit with a concurrency.",
        kind,
    )


def _track(cls: Any) -> None:
    acquire, release = cls.acquire, cls.release

    @functools.wraps(acquire)
    async def tracked_acquire(lock: Any) -> Any:
        if not (scheduler := _running()):
            return await acquire(lock)
        _make_way(lock, scheduler)
        taken = await acquire(lock)
        scheduler.locks[lock] += 1
        return taken

    @functools.wraps(release)
    def tracked_release(lock: Any) -> None:
        release(lock)
        if (scheduler := _running()) and (count := scheduler.locks.pop(lock, 0)) > 1:
            scheduler.locks[lock] = count - 1

    cls.acquire, cls.release = tracked_acquire, tracked_release


@functools.cache
def track_locks() -> None:
    _track(asyncio.Lock)
    _track(asyncio.Semaphore)
