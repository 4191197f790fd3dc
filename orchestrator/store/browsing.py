"""The bounded reads that only the HTTP service makes."""

from collections.abc import Sequence

from orchestrator.store.connection import Store


def open_requests(store: Store, indexes: Sequence[str], after: int, limit: int) -> dict[str, int]:
    """The oldest of several indexes together: each id, with the cursor that leads past it."""
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for index in indexes:
            pipe.zrangebyscore(store.keys.requests + index, f"({after}", "+inf", 0, limit, withscores=True)
        merged = {(int(order), id) for found in pipe.execute() for id, order in found}
    return {id: order for order, id in sorted(merged)[:limit]}


def count_requests(store: Store, index: str) -> int:
    with store.guard() as redis:
        return int(redis.zcard(store.keys.requests + index))


def latest_log(store: Store, key: str, before: str | None, limit: int) -> list[tuple[str, dict[str, str]]]:
    """Newest first."""
    with store.guard() as redis:
        return list(redis.xrevrange(store.keys.log + key, f"({before}" if before else "+", "-", limit))


def ping(store: Store) -> None:
    with store.guard() as redis:
        redis.ping()
