"""Reading the steps that an undoer has to undo."""

import json

from orchestrator.store import queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol.records import ExecutionRecord

_FIRST_PAGE, _LARGEST_PAGE = 1, 500


def latest(store: Store, key: str, parent: str, before: int | None) -> tuple[int, str] | None:
    """The number and id of the last step in a parent's list, below `before`, that has not been undone."""
    if before is None:
        before = json.loads(queries.fields(store, key, [f"x{parent}"])[0] or "{}").get("listed", 0) + 1
    size = _FIRST_PAGE
    while numbers := range(before - 1, max(before - 1 - size, 0), -1):
        ids = queries.fields(store, key, [f"u{parent}:{number}" for number in numbers])
        for number, id, text in zip(numbers, ids, queries.fields(store, key, [f"x{id}" for id in ids]), strict=True):
            if id and text and json.loads(text)["step"] != "undone":
                return number, id
        before, size = numbers[-1], min(size * 8, _LARGEST_PAGE)
    return None


def read(store: Store, key: str, id: str) -> tuple[ExecutionRecord, str, str, str | None]:
    """Its record, its spec, the input as its body got it, and its output if it finished."""
    text, given, received, result = queries.fields(store, key, [kind + id for kind in "xido"])
    record: ExecutionRecord = json.loads(text or "{}")
    (spec,) = queries.fields(store, key, [f"s{record['spec']}"])
    output = (result or "").partition("\n")[2] if record["status"] == "completed" else None
    return record, spec or "", received or given or "null", output
