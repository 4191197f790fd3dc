"""Reading schedules."""

import json
from collections.abc import Sequence

from orchestrator.store.connection import Store
from orchestrator.store.protocol.records import ScheduleRecord


def names(store: Store) -> list[str]:
    with store.guard() as redis:
        return sorted(redis.hkeys(store.keys.schedules))


def read(store: Store, names: Sequence[str]) -> list[tuple[ScheduleRecord, str]]:
    """Each that exists, with its input."""
    with store.guard() as redis:
        texts = redis.hmget(store.keys.schedules, names) if names else []
        inputs = redis.hmget(store.keys.schedule_inputs, names) if names else []
    # The record is read first: if the input is a newer one's, a script finds the record's revision changed.
    return [(json.loads(text), input) for text, input in zip(texts, inputs, strict=True) if text and input]


def soonest(store: Store, most: int) -> dict[str, int]:
    """The next due times, by name."""
    with store.guard() as redis:
        return {name: int(due) for name, due in redis.zrange(store.keys.schedule_times, 0, most - 1, withscores=True)}
