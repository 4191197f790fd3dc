"""What the live workers come to. The sweeper counts them here, so that no script has to go through them all."""

import collections

from orchestrator.store import queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.records import WorkerRecord


def take(store: Store, roster: int) -> list[WorkerRecord]:
    """`roster` is as a sweep has just given it. Gives the workers."""
    workers = queries.workers_by_id(store)
    slots: collections.Counter[str] = collections.Counter()
    code: dict[str, set[str]] = collections.defaultdict(set)
    for id, about in workers.items():
        for queue in about["queues"]:
            slots[queue] += about["slots"]
            code[queue].add(about.get("code", id))
    census = commands.Census(
        roster=roster,
        slots=slots,
        code={queue: " ".join(sorted(versions)) for queue, versions in code.items()},
        webhook=any(about.get("webhook") for about in workers.values()),
        most_replicas=max((about.get("replicas", 0) for about in workers.values()), default=0),
        mixed=any("version" not in about for about in workers.values()),
    )
    store.call(census)
    return list(workers.values())
