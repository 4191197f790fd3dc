"""Reading signals that nobody has taken, and the waits for signals."""

import json
from collections.abc import Iterator

from orchestrator.store import queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol.records import ExecutionRecord, SignalRecord
from orchestrator.values.digest import digest

_PAGE = 500


def mailbox(name: str, key: str) -> str:
    return digest(name, key)


def untaken(store: Store, offset: int, limit: int) -> list[tuple[SignalRecord, str]]:
    """Newest first, each with its value."""
    with store.guard() as redis:
        numbers = redis.zrange(store.keys.untaken, offset, offset + limit - 1, desc=True)
        texts = redis.hmget(store.keys.signals, numbers) if numbers else []
    return [(json.loads(header), value) for header, _, value in (text.partition("\n") for text in texts if text)]


def count_untaken(store: Store) -> int:
    with store.guard() as redis:
        return int(redis.zcard(store.keys.untaken))


def waits(store: Store, key: str) -> Iterator[tuple[ExecutionRecord, dict[str, str]]]:
    """A run's, oldest first, each with its name and key."""
    after = "-inf"
    while True:
        with store.guard() as redis:
            page = redis.zrangebyscore(store.keys.waits + key, after, "+inf", 0, _PAGE, withscores=True)
        texts = queries.fields(store, key, [kind + id for id, _ in page for kind in "xi"])
        for text, awaited in zip(texts[::2], texts[1::2], strict=True):
            if text and awaited and (record := json.loads(text))["status"] == "sleeping":
                yield record, json.loads(awaited)
        if len(page) < _PAGE:
            return
        after = f"({int(page[-1][1])}"
