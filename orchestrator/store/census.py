"""What the live workers come to. The sweeper counts them here, so that no script has to go through them all."""

import collections

from orchestrator.store import limits, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands, keys
from orchestrator.store.protocol.records import WorkerRecord

_ABSENT_LEASES = 3


def take(store: Store, roster: int, lease_ms: int) -> tuple[list[WorkerRecord], int]:
    """`roster` is as a sweep has just given it. Gives the workers, and the edition."""
    workers = queries.workers_by_id(store)
    slots: collections.Counter[str] = collections.Counter()
    code: dict[str, set[str]] = collections.defaultdict(set)
    for id, about in workers.items():
        for queue in about["queues"]:
            slots[queue] += about["slots"]
            code[queue].add(about.get("code", id))
    census = commands.Census(
        absent=_absent(store, list(workers.values())),
        absent_ms=_ABSENT_LEASES * lease_ms,
        roster=roster,
        slots=slots,
        code={queue: " ".join(sorted(versions)) for queue, versions in code.items()},
        webhook=any(about.get("webhook") for about in workers.values()),
        most_replicas=max((about.get("replicas", 0) for about in workers.values()), default=0),
        mixed=any("version" not in about for about in workers.values()),
    )
    limits.reconcile(store, workers.values())
    return list(workers.values()), store.call(census)[0]["edition"]


def _absent(store: Store, workers: list[WorkerRecord]) -> list[str]:
    """None while no worker takes new runs: then nothing is known of the next deploy, and starts wait for it."""
    if not any(about["ready"] and keys.DEFAULT_QUEUE in about["queues"] for about in workers):
        return []
    with store.guard() as redis:
        return sorted(set(redis.hkeys(store.keys.flows)).difference(*(about["flows"] for about in workers)))
