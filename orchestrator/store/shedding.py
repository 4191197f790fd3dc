"""Free a full Redis of a cancelled run's large values, which nothing will read again but people."""

import itertools
import json
import math

from orchestrator.store import queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands, keys
from orchestrator.values.digest import dumps

_FULL = 0.9
_SHARE = 0.1
_LARGE = 1000
_BYTES_AT_ONCE = 20_000_000
_FIELDS_AT_ONCE = 200


def shed_if_full(store: Store, key: str) -> None:
    """Only if they take a good share of it. Its own input, and executions with labels, are kept whole."""
    memory = queries.info(store, "memory")
    if memory.get("used_memory", 0) < _FULL * (memory.get("maxmemory") or math.inf):
        return
    with store.guard() as redis:
        values = redis.hscan_iter(store.keys.run + key, match="[ioj]*", count=20)
        sizes = {field: len(text) for field, text in values if len(text) > _LARGE and field != f"i{keys.ROOT}"}
    (run,) = queries.fields(store, key, ["run"])
    if not run or sum(sizes.values()) < _SHARE * memory["maxmemory"]:
        return
    warning = (
        f"Redis was full when this run was cancelled, so its steps' values of over {_LARGE:,} characters were dropped."
    )
    fields, at_once = iter(sizes), max(min(_FIELDS_AT_ONCE, _BYTES_AT_ONCE // max(sizes.values())), 1)
    while some := list(itertools.islice(fields, at_once)):
        texts = {field: _in_place_of(field, sizes[field]) for field in some}
        store.call(commands.Shed(run=key, nonce=json.loads(run)["nonce"], fields=texts, warning=warning))


def _in_place_of(field: str, size: int) -> str:
    note = dumps(f"({size:,} characters, dropped to free a full Redis)")
    return {"i": note, "o": f"\n{note}", "j": "{}"}[field[0]]
