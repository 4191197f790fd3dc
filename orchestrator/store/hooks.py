"""The webhook events that are still to be delivered."""

from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands


def take(store: Store, hold_seconds: float) -> tuple[str | None, int]:
    """A due event, which no other sender gets for that long, and the time in milliseconds."""
    reply, events = store.call(commands.TakeHook(hold_ms=round(hold_seconds * 1000)))
    return next(iter(events), None), int(reply["now"])


def postpone(store: Store, event: str, seconds: float) -> None:
    store.call(commands.PostponeHook(event=event, delay_ms=round(seconds * 1000)))


def remove(store: Store, event: str) -> None:
    with store.guard() as redis:
        redis.zrem(store.keys.hooks, event)
