"""What Redis knows of the archive: what is owed to it, and what has left for it."""

import dataclasses
import json
from typing import cast

from orchestrator.store import audit, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol.records import ArchiveRecord

_AUDIT_COUNTED = 1000
_UNSERVED = (
    "No live worker has ORCHESTRATOR_ARCHIVE_URL, and no run expires before it is archived. Start one that has it, or "
    "run `orchestrator archive stop`."
)


@dataclasses.dataclass(frozen=True)
class Backlog:
    runs: int
    audit_entries: int
    """Counted up to a thousand."""
    seconds: float
    """How long the oldest of either has waited."""
    problem: str | None
    """Why the latest attempt failed, if it did."""
    served: bool
    """Whether a live worker has the archive's address."""

    @property
    def owes(self) -> bool:
        return bool(self.runs or self.audit_entries)

    @property
    def cause(self) -> str | None:
        """Why it does not catch up, if that is known."""
        return self.problem if self.served else _UNSERVED

    def __str__(self) -> str:
        entries = f"{self.audit_entries:,}{' or more' * (self.audit_entries == _AUDIT_COUNTED)}"
        return f"{self.runs:,} runs and {entries} audit entries"


def state(store: Store) -> tuple[str | None, ArchiveRecord]:
    """`Config.archive`, and the rest."""
    with store.guard() as redis, redis.pipeline() as pipe:
        mark, record = pipe.hget(store.keys.config, "archive").hgetall(store.keys.archive).execute()
    return mark, cast(ArchiveRecord, record)


def backlog(store: Store) -> Backlog | None:
    """None if there is no archive."""
    mark, record = state(store)
    if not mark:
        return None
    keys, scanned = store.keys, f"({record.get('scanned', 0)}"
    with store.guard() as redis, redis.pipeline() as pipe:
        pipe.zcard(keys.unarchived).zrange(keys.unarchived, 0, 0, withscores=True)
        pipe.zcount(keys.ended, scanned, "+inf").zrangebyscore(keys.ended, scanned, "+inf", 0, 1, withscores=True)
        owed, first_owed, unscanned, first_unscanned = pipe.execute()
    entries = audit.entries(store, None, record.get("audit") or None, _AUDIT_COUNTED, newest_first=False)
    times = [score for _, score in first_owed + first_unscanned] + [int(entry["at"]) for _, entry in entries[:1]]
    now = queries.now_ms(store)
    served = any(about.get("archive") for about in queries.workers(store))
    seconds = max(now - min(times, default=now), 0) / 1000
    return Backlog(owed + unscanned, len(entries), seconds, record.get("problem") or None, served)


def owed(store: Store, limit: int) -> list[str]:
    """Keys of runs, oldest first."""
    with store.guard() as redis:
        return list(redis.zrange(store.keys.unarchived, 0, limit - 1))


def is_set(store: Store, scope: str) -> bool:
    """Whether a scope has any state."""
    with store.guard() as redis:
        return bool(redis.exists(store.keys.state + scope))


def is_used(store: Store, key: str) -> bool:
    with store.guard() as redis:
        return bool(redis.hexists(store.keys.used, key))


def fields_of_each(store: Store, keys: list[str], *names: str) -> list[list[str | None]]:
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for key in keys:
            pipe.hmget(store.keys.run + key, names)
        return list(pipe.execute())


def requests_below(store: Store, key: str, id: str, most_executions: int) -> tuple[list[str], bool]:
    """The ids of the requests of an execution and its descendants, and whether it has looked at them all."""
    level, found = [(id, json.loads(queries.fields(store, key, [f"x{id}"])[0] or "{}"))], list[str]()
    whole = True
    while level:
        id, x = level.pop(0)
        found += x.get("requests", ())
        count = min(x.get("children", 0), most_executions)
        whole, most_executions = whole and count == x.get("children", 0), most_executions - count
        level += queries.children(store, key, id, 0, count)
    return found, whole
