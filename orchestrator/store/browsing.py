"""The bounded reads that only the HTTP service and notifications make."""

from collections.abc import Sequence

from orchestrator.store.connection import Store


def open_requests(store: Store, indexes: Sequence[str], after: int, limit: int) -> dict[str, int]:
    """The oldest of several indexes together: each id, with the cursor that leads past it."""
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for index in indexes:
            pipe.zrangebyscore(store.keys.requests + index, f"({after}", "+inf", 0, limit, withscores=True)
        merged = {(int(order), id) for found in pipe.execute() for id, order in found}
    return {id: order for order, id in sorted(merged)[:limit]}


def role_indexes(roles: set[str]) -> list[str]:
    """A request that names no role is for `review`."""
    return [f"role:{role}" for role in sorted(roles | {""} if "review" in roles else roles)]


def requests_version(store: Store) -> tuple[int, int]:
    """How many are open, and the newest's order. Orders only rise, so no change leaves both as they were."""
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        index = store.keys.requests + "all"
        count, newest = pipe.zcard(index).zrange(index, -1, -1, withscores=True).execute()
    return count, int(newest[0][1]) if newest else 0


def opened_after(store: Store, order: int, limit: int) -> list[str]:
    """The ids of open requests, oldest first."""
    with store.guard() as redis:
        return list(redis.zrangebyscore(store.keys.requests + "all", f"({order}", "+inf", 0, limit))


def runs_being_reaped(store: Store) -> list[str]:
    """Their records."""
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for key in {job.partition(" ")[0] for job in redis.lrange(store.keys.reaping, 0, 999)}:
            pipe.hget(store.keys.run + key, "run")
        return [text for text in pipe.execute() if text]


def latest_log(store: Store, key: str, before: str | None, limit: int) -> list[tuple[str, dict[str, str]]]:
    """Newest first."""
    with store.guard() as redis:
        return list(redis.xrevrange(store.keys.log + key, f"({before}" if before else "+", "-", limit))


def ping(store: Store) -> None:
    with store.guard() as redis:
        redis.ping()
