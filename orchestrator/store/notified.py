"""How far each address has been told of the open requests."""

import json

from orchestrator.store.connection import Store
from orchestrator.store.protocol.records import NotifiedRecord


def read(store: Store, address: str) -> NotifiedRecord:
    with store.guard() as redis:
        record: NotifiedRecord = json.loads(redis.hget(store.keys.notified, address) or "{}")
    return record


def write(store: Store, address: str, record: NotifiedRecord) -> None:
    with store.guard() as redis:
        redis.hset(store.keys.notified, address, json.dumps(record))
