"""The index of labels, which lua/lib/labels.lua writes.

It is one set, sorted by text. An entry is a kind, a label's digest, an order, a run's key and an execution's id. Those
of the kind "x" are in the order of executions, and those of the kind "r" in that of runs. An entry can outlast its run
for a moment, so each is checked against the record.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from orchestrator.store.connection import Store
from orchestrator.store.protocol.records import ExecutionRecord, RunRecord

_LAST = 16**10 - 1


class Entry(NamedTuple):
    order: int
    key: str
    id: str
    """Empty for a label of the run itself."""


def _prefix(kind: str, label: tuple[str, str]) -> str:
    return kind + hashlib.sha1("=".join(label).encode(), usedforsecurity=False).hexdigest()[:16]


def _entry(text: str) -> Entry:
    return Entry(int(text[17:27], 16), text[27:43], text[43:])


def _rarest(store: Store, wanted: Mapping[str, str]) -> tuple[str, str]:
    labels = list(wanted.items())
    if len(labels) == 1:
        return labels[0]
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for label in labels:
            pipe.zlexcount(store.keys.labels, f"[{_prefix('r', label)}", f"({_prefix('r', label)}~")
        return min(zip(pipe.execute(), labels, strict=True))[1]


def _before(store: Store, prefix: str, before: int | None, limit: int) -> list[Entry]:
    with store.guard() as redis:
        edge = f"({prefix}{_LAST if before is None else min(before, _LAST):010x}"
        return [_entry(text) for text in redis.zrevrangebylex(store.keys.labels, edge, f"[{prefix}", 0, limit)]


def executions(
    store: Store, wanted: Mapping[str, str], before: int | None, limit: int
) -> tuple[list[tuple[RunRecord, str, ExecutionRecord]], int | None]:
    """Those that have every label among the next `limit` that have one, and the order below which it has not looked."""
    entries = _before(store, _prefix("x", _rarest(store, wanted)), before, limit)
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for entry in entries:
            pipe.hmget(store.keys.run + entry.key, "run", f"x{entry.id}")
        texts = pipe.execute()
    found = []
    for entry, (run, text) in zip(entries, texts, strict=True):
        x: ExecutionRecord = json.loads(text or "{}")
        if x.get("order") == entry.order and wanted.items() <= x["labels"].items():
            found.append((json.loads(run), entry.id, x))
    return found, entries[-1].order if len(entries) == limit else None


def runs(store: Store, wanted: Mapping[str, str], before: int | None, limit: int) -> tuple[list[RunRecord], int | None]:
    """As `executions`. A run has a label if it or any of its executions does."""
    prefix, keys = _prefix("r", _rarest(store, wanted)), dict[int, str]()
    while len(keys) < limit:
        entries = _before(store, prefix, before, limit)
        keys |= {entry.order: entry.key for entry in entries}
        if len(entries) < limit:
            before = None
            break
        before = entries[-1].order
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for order, key in keys.items():
            pipe.hget(store.keys.run + key, "run")
            for label in wanted.items():
                own = f"{_prefix('r', label)}{order:010x}"
                pipe.zrangebylex(store.keys.labels, f"[{own}", f"({own}~", 0, 1)
        replies = iter(pipe.execute())
    found = []
    for order in keys:
        run: RunRecord = json.loads(next(replies) or "{}")
        matches = [next(replies) for _ in wanted]
        if all(matches) and run.get("order") == order and "erased" not in run:
            found.append(run)
    return found, before


def within(store: Store, run: RunRecord, label: tuple[str, str]) -> Iterator[list[str]]:
    """The ids of the run's executions that have the label, a page at a time."""
    own = f"{_prefix('r', label)}{run['order']:010x}"
    edge = f"[{own}"
    while True:
        with store.guard() as redis:
            texts = redis.zrangebylex(store.keys.labels, edge, f"({own}~", 0, 500)
        if not texts:
            return
        yield [id for text in texts if (id := _entry(text).id)]
        edge = f"({texts[-1]}"


def names(store: Store) -> list[str]:
    with store.guard() as redis:
        return sorted(redis.smembers(store.keys.label_names))
