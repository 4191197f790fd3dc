"""Plain reads of the stored records. Each is bounded, or goes page by page."""

import bisect
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from redis import ResponseError

from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.records import ExecutionRecord, RequestRecord, RunRecord, WorkerRecord
from orchestrator.values.digest import digest, name_digest


def run_key(run_id: str) -> str:
    return name_digest(run_id)


def request_id(key: str, nonce: str, execution: str, name: str) -> str:
    """It begins with the run's key, so that it alone leads to the request."""
    return f"{key}-{name_digest(f'{nonce} {execution} {name}')[:10]}"


def fields(store: Store, key: str, names: Sequence[str]) -> list[str | None]:
    with store.guard() as redis:
        return redis.hmget(store.keys.run + key, names) if names else []


def user_scope(flow: str, user_id: str) -> str:
    return f"u{digest(flow, user_id)}"


def scopes(key: str, run: RunRecord) -> dict[str, str]:
    return {"session": run["session"], "user": run["user"], "app": f"a{run['flow']}", "temp": f"r{key}"}


def state(store: Store, key: str, run: RunRecord) -> dict[str, str]:
    return state_of(store, list(dict.fromkeys(scopes(key, run).values())))


def state_of(store: Store, scopes: list[str]) -> dict[str, str]:
    flat = store.call(commands.ReadState(scopes=scopes))[1]
    return dict(zip(flat[::2], flat[1::2], strict=True))


def now_ms(store: Store) -> int:
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        (seconds, micros), skew = pipe.time().hget(store.keys.config, "skew").execute()
    return int(seconds * 1000 + micros // 1000 + int(skew or 0))


def info(store: Store, section: str) -> dict[str, Any]:
    """Empty where INFO is forbidden or was removed."""
    with store.guard() as redis:
        try:
            return dict(redis.info(section))
        except ResponseError:
            return {}


def _page(store: Store, index: str, cursor: int | None, limit: int, newest_first: bool) -> tuple[list[str], int | None]:
    edge = f"({cursor}" if cursor is not None else "+inf" if newest_first else "-inf"
    with store.guard() as redis:
        found = redis.zrange(
            index, edge, "-inf" if newest_first else "+inf", desc=newest_first, byscore=True, offset=0, num=limit + 1,
            withscores=True,
        )  # fmt: skip
    return [member for member, _ in found[:limit]], int(found[limit - 1][1]) if len(found) > limit else None


def runs(
    store: Store, status: str | None, flow: str | None, cursor: int | None, limit: int
) -> tuple[list[tuple[str, RunRecord]], int | None]:
    """Newest first, with the cursor of the next page."""
    found, following = _page(store, f"{store.keys.runs}{status or ''}:{flow or ''}", cursor, limit, newest_first=True)
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for key in found:
            pipe.hget(store.keys.run + key, "run")
        return [(key, json.loads(text)) for key, text in zip(found, pipe.execute(), strict=True) if text], following


def first_run_from(store: Store, ms: float) -> int | None:
    """The order of the oldest run that started then or later, if one did."""
    index = f"{store.keys.runs}:"

    def at(rank: int) -> tuple[float, int | None]:
        for key, order in redis.zrange(index, rank, rank, withscores=True):
            return json.loads(redis.hget(store.keys.run + key, "run") or "{}").get("created", 0), int(order)
        return math.inf, None

    with store.guard() as redis:
        # From the newest, since expiry moves the ranks that count from the oldest.
        back = bisect.bisect_right(range(1, redis.zcard(index) + 1), -ms, key=lambda back: -at(-back)[0])
        # A run that starts meanwhile moves them too, which only lets later runs in.
        return at(-back)[1] if back else None


def all_runs(store: Store, status: str) -> Iterator[tuple[str, RunRecord]]:
    found, cursor = runs(store, status, None, None, 500)
    yield from found
    while cursor is not None:
        found, cursor = runs(store, status, None, cursor, 500)
        yield from found


def run_keys(store: Store, status: str, at_once: int) -> Iterator[list[str]]:
    """In pages, oldest first."""
    cursor = None
    while True:
        found, cursor = _page(store, f"{store.keys.runs}{status}:", cursor, at_once, newest_first=False)
        if found:
            yield found
        if cursor is None:
            return


def open_requests(store: Store, index: str, cursor: int | None, limit: int) -> tuple[list[str], int | None]:
    """Ids, oldest first. `index` is "all", "run:KEY", "flow:NAME" or "role:NAME"."""
    return _page(store, store.keys.requests + index, cursor, limit, newest_first=False)


def requests(store: Store, ids: Sequence[str]) -> list[tuple[str, RequestRecord, RunRecord]]:
    """Each that exists, as its id, its record and its run's."""
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for id in ids:
            pipe.hmget(store.keys.run + id.partition("-")[0], f"q{id}", "run")
        return [(id, json.loads(q), json.loads(run)) for id, (q, run) in zip(ids, pipe.execute(), strict=True) if q]


def with_runs(store: Store, places: Sequence[tuple[str, str]]) -> list[tuple[RunRecord, str | None]]:
    """For each run's key and field, the run's record and that field."""
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for key, field in places:
            pipe.hmget(store.keys.run + key, "run", field)
        return [(json.loads(run or "{}"), text) for run, text in pipe.execute()]


def children(store: Store, key: str, parent: str, offset: int, limit: int) -> list[tuple[str, ExecutionRecord]]:
    """In order of calling."""
    ids = [id for id in fields(store, key, [f"k{parent}:{n + 1}" for n in range(offset, offset + limit)]) if id]
    records = fields(store, key, [f"x{id}" for id in ids])
    return [(id, json.loads(text)) for id, text in zip(ids, records, strict=True) if text]


def log(store: Store, key: str, after: str, limit: int, block_seconds: float = 0) -> list[tuple[str, dict[str, str]]]:
    with store.guard() as redis:
        found = redis.xread(
            {store.keys.log + key: after},
            count=limit,
            block=max(round(min(block_seconds, store.longest_block) * 1000), 1) if block_seconds else None,
        )
    return found[0][1] if found else []


def workers(store: Store) -> list[WorkerRecord]:
    return list(workers_by_id(store).values())


def workers_by_id(store: Store) -> dict[str, WorkerRecord]:
    """Those whose lease holds."""
    with store.guard() as redis:
        live = redis.zrangebyscore(store.keys.leases, now_ms(store), "+inf")
        records = redis.hmget(store.keys.workers, live) if live else ()
    return {id: json.loads(text) for id, text in zip(live, records, strict=True) if text}


def flows(store: Store) -> dict[str, dict[str, Any]]:
    with store.guard() as redis:
        return {name: json.loads(text) for name, text in sorted(redis.hgetall(store.keys.flows).items())}


def sensitive_names(store: Store) -> frozenset[str]:
    with store.guard() as redis:
        return frozenset(redis.smembers(store.keys.sensitive))
