"""Limits as they are stored: declared by the workers, changed by operators, and counted by the scripts."""

import json
import math
from collections.abc import Iterable
from typing import NamedTuple

from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.records import LimitRecord, LimitRule, WorkerRecord


class Load(NamedTuple):
    record: LimitRecord
    running: int
    waiting: int

    @property
    def rule(self) -> LimitRule:
        """What holds now."""
        return {"per_ms": 1000, **self.record.get("declared", {}), **self.record.get("set", {})}


def _records(store: Store) -> dict[str, LimitRecord]:
    with store.guard() as redis:
        return {name: json.loads(text) for name, text in sorted(redis.hgetall(store.keys.limits).items())}


def read(store: Store) -> dict[str, Load]:
    """One that has left the code is left out, once nothing refers to it."""
    records = _records(store)
    fields = [f"{kind} {name}" for name in records for kind in ("running", "waiting")]
    with store.guard() as redis:
        counts = [int(count or 0) for count in (redis.hmget(store.keys.limit_counts, fields) if fields else ())]
    loads = zip(records, map(Load, records.values(), counts[::2], counts[1::2]), strict=True)
    return {
        name: load
        for name, load in loads
        if not load.record.get("retired") or load.running or load.waiting or "set" in load.record
    }


def holding_up(store: Store, groups: Iterable[str]) -> dict[str, str]:
    """For each group of waiters, the name of the limit that it waits for."""
    wanted = list(set(groups))
    with store.guard() as redis:
        buckets = redis.hmget(store.keys.limit_filed, wanted) if wanted else []
    return {group: (bucket or group).partition(":")[0] for group, bucket in zip(wanted, buckets, strict=True)}


def stricter(rules: list[LimitRule]) -> LimitRule:
    """The lowest concurrency, and the rate that allows least in the long run, or else at once."""
    slowest = min(rules, key=lambda rule: (rule.get("rate", math.inf) / rule["per_ms"], rule["per_ms"]))
    concurrency = min((rule["concurrency"] for rule in rules if "concurrency" in rule), default=None)
    return slowest if concurrency is None else slowest | {"concurrency": concurrency}


def announce(store: Store, declared: dict[str, LimitRule]) -> None:
    """Make a starting worker's limits known. One that others have announced is left to the census."""
    store.call(commands.DeclareLimits(declared=declared, retired=[], counted=False))


def reconcile(store: Store, workers: Iterable[WorkerRecord]) -> None:
    """Store what the live workers' declarations come to, if that has changed."""
    announced: dict[str, list[LimitRule]] = {}
    for about in workers:
        for name, rule in about.get("limits", {}).items():
            announced.setdefault(name, []).append(rule)
    stored = {name: record["declared"] for name, record in _records(store).items() if record.get("announced")}
    changed = {name: rule for name, rules in announced.items() if (rule := stricter(rules)) != stored.get(name)}
    if (retired := sorted(stored.keys() - announced.keys())) or changed:
        store.call(commands.DeclareLimits(declared=changed, retired=retired, counted=True))
