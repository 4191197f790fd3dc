"""The figures behind the metrics. Reading them costs the same however many runs there are."""

import dataclasses
from typing import Any

from orchestrator.store import archiving, limits, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import keys, limiting
from orchestrator.store.protocol.statuses import RUN_STATUSES


@dataclasses.dataclass(frozen=True)
class QueueLoad:
    backlog: int
    oldest_seconds: float
    slots: int


@dataclasses.dataclass(frozen=True)
class Gauges:
    queues: dict[str, QueueLoad]
    runs: dict[tuple[str, str], int]
    """By flow and status."""
    open_requests: dict[str, int]
    oldest_request_seconds: float
    retries: dict[tuple[str, str], int]
    """By flow and node, as `failures` is."""
    failures: dict[tuple[str, str], int]
    limits: dict[str, limits.Load]
    stuck: int
    workers: int
    busy_slots: int
    in_flight: int
    timer_lag_seconds: float
    inbound: int | None
    """None when the broker is elsewhere."""
    parked: int
    webhooks: int
    archive: archiving.Backlog | None
    memory_bytes: int | None
    """None, as the limit is, for a user who may not run INFO."""
    memory_limit_bytes: int | None


def read(store: Store) -> Gauges:
    now = queries.now_ms(store)

    def age(ms: float | None) -> float:
        return 0 if ms is None else max(now - ms, 0) / 1000

    with store.guard() as redis:
        stats, memory = redis.hgetall(store.keys.stats), queries.info(store, "memory")
        live = redis.zrangebyscore(store.keys.leases, now, "+inf")
        held = _each(redis, "HKEYS", [store.keys.held + worker for worker in live])
        workers = queries.workers(store)
        flows = sorted(redis.hkeys(store.keys.flows))
        backlogs = {name: int(size) for name, size in _named(stats, "backlog").items()}
        queues = sorted({keys.DEFAULT_QUEUE, *backlogs, *(queue for about in workers for queue in about["queues"])})
        pairs = [(flow, status) for flow in flows for status in RUN_STATUSES]
        sent = _each(redis, "ZCARD", [store.keys.sent + queue for queue in queues])
        loads = {
            queue: QueueLoad(
                backlog=out + backlogs.get(queue, 0),
                oldest_seconds=age(_waiting_since(store, queue)),
                slots=sum(about["slots"] for about in workers if queue in about["queues"]),
            )
            for queue, out in zip(queues, sent, strict=True)
        }
        runs = _each(redis, "ZCARD", [f"{store.keys.runs}{status}:{flow}" for flow, status in pairs])
        requests = _each(redis, "ZCARD", [f"{store.keys.requests}flow:{flow}" for flow in flows])
        first = queries.requests(store, queries.open_requests(store, "all", None, 1)[0])
        inbound = store.keys.broker_queue(keys.INBOUND_QUEUE)
        return Gauges(
            queues=loads,
            runs=dict(zip(pairs, runs, strict=True)),
            open_requests=dict(zip(flows, requests, strict=True)),
            oldest_request_seconds=age(first[0][1]["opened"] if first else None),
            retries=_by_node(stats, "retries"),
            failures=_by_node(stats, "failures"),
            limits=limits.read(store),
            stuck=redis.zcard(f"{store.keys.runs}stuck:"),
            workers=len(workers),
            busy_slots=sum(len({slot.rpartition(":")[0] or slot for slot in slots}) for slots in held),
            in_flight=sum(map(len, held)),
            timer_lag_seconds=age(_lowest(redis, store.keys.timers)),
            inbound=redis.llen(inbound) if redis.hexists(store.keys.config, "direct") else None,
            parked=redis.hlen(store.keys.parked),
            webhooks=redis.zcard(store.keys.hooks),
            archive=archiving.backlog(store),
            memory_bytes=memory.get("used_memory"),
            memory_limit_bytes=memory.get("maxmemory", 0) if memory else None,
        )


def _each(redis: Any, command: str, names: list[str]) -> list[Any]:
    with redis.pipeline(transaction=False) as pipe:
        for name in names:
            pipe.execute_command(command, name)
        return list(pipe.execute())


def _waiting_since(store: Store, queue: str) -> float | None:
    """Of the oldest message, or of the run that has stood longest in the queue's line."""
    times = [_lowest(store.redis, store.keys.sent + queue)]
    for band in range(2, 2 * len(limiting.PRIORITIES) + 2):
        low, high = band * limiting.BAND, (band + 1) * limiting.BAND
        found = store.redis.zrangebyscore(store.keys.line + queue, low, high, 0, 1, withscores=True)
        times += [(score - low) / limiting.TICKS_PER_MS for _, score in found]
    return min(filter(None, times), default=None)


def _lowest(redis: Any, key: str) -> float | None:
    return next((score for _, score in redis.zrange(key, 0, 0, withscores=True)), None)


def _named(stats: dict[str, str], kind: str) -> dict[str, str]:
    return {name.partition(" ")[2]: value for name, value in sorted(stats.items()) if name.startswith(f"{kind} ")}


def _by_node(stats: dict[str, str], kind: str) -> dict[tuple[str, str], int]:
    return {name.partition(" ")[::2]: int(value) for name, value in _named(stats, kind).items()}
