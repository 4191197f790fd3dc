"""Starts and signals that were refused. Each is kept whole, with the reason, until somebody resends or drops it."""

import base64
import dataclasses
import json
from typing import Any

from orchestrator.errors import NotFoundError
from orchestrator.store import queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import keys
from orchestrator.values.digest import dumps, name_digest


@dataclasses.dataclass(frozen=True)
class Parked:
    id: str
    at: int
    """Milliseconds on the server's clock."""
    reason: str
    flow: str | None
    run_id: str | None
    size: int


def park(store: Store, message: bytes, reason: str, flow: str | None, run_id: str | None) -> Parked:
    """The id comes from the message, so two workers that refuse the same one park it once."""
    text = base64.b64encode(message).decode()
    entry = Parked(name_digest(text), queries.now_ms(store), reason, flow, run_id, len(message))
    with store.changing() as redis:  # The message goes first, so that no entry lacks one.
        redis.hset(store.keys.parked_messages, entry.id, text)
    with store.changing() as redis:
        redis.hset(store.keys.parked, entry.id, dumps(dataclasses.asdict(entry)))
    return entry


def signal_entry(arguments: dict[str, Any], reason: str, flow: str, run_id: str) -> tuple[dict[str, Any], str]:
    """For a script to park a signal with: its entry, and the message that would send it again."""
    message = dumps({"headers": {"task": keys.SIGNAL_TASK}, "body": dumps([[], arguments, {}])}).encode()
    text = base64.b64encode(message).decode()
    return dataclasses.asdict(Parked(name_digest(text), 0, reason, flow, run_id, len(message))), text


def entries(store: Store) -> list[Parked]:
    """Oldest first."""
    with store.guard() as redis:
        records = [json.loads(text) for text in dict(redis.hscan_iter(store.keys.parked, count=500)).values()]
    names = [field.name for field in dataclasses.fields(Parked)]
    return sorted((Parked(*map(record.get, names)) for record in records), key=lambda entry: (entry.at, entry.id))


def message(store: Store, id: str) -> bytes:
    with store.guard() as redis:
        text = redis.hget(store.keys.parked_messages, id)
    if text is None:
        raise _not_parked(id)
    return base64.b64decode(text)


def check(store: Store, ids: list[str]) -> None:
    with store.guard() as redis:
        for id in ids:
            if not redis.hexists(store.keys.parked, id):
                raise _not_parked(id)


def drop(store: Store, id: str) -> None:
    with store.changing() as redis:
        redis.hdel(store.keys.parked, id)
        redis.hdel(store.keys.parked_messages, id)


def _not_parked(id: str) -> NotFoundError:
    return NotFoundError(f"No parked message has the id {id!r}. `orchestrator parked` lists them.")
