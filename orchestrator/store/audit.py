"""The audit log as Redis holds it. `audit` in lua/lib/history.lua writes it."""

import json
from typing import Any

from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.records import AuditRecord

_LATEST_TIME, _LAST_PLACE = 10**13 - 1, 10**6 - 1
_FACTS = ("request_id", "via", "policy_version", "shared_state", "undo", "signal_entry")
"""The keys of a detail that say what was done, and nothing of a run's data. An erasure leaves them."""


def sortable(id: str) -> str:
    """An entry's id as it is stored, in which form ids sort as text."""
    time, _, place = id.partition("-")
    return f"{min(int(time), _LATEST_TIME):013}-{min(int(place or 0), _LAST_PLACE):06}"


def shown(id: str) -> str:
    return "-".join(str(int(part)) for part in id.split("-"))


def entries(
    store: Store, key: str | None, after: str | None, limit: int, newest_first: bool
) -> list[tuple[str, AuditRecord]]:
    """Those past `after`, of one run or of all, with their sortable ids."""
    command = commands.ReadAudit(run=key, after=after and sortable(after), limit=limit, newest_first=newest_first)
    found = sorted(store.call(command)[1], reverse=newest_first)[:limit]
    return [(text[: text.index("{")], json.loads(text[text.index("{") :])) for text in found]


def entry(store: Store, id: str) -> AuditRecord | None:
    """Of those that belong to no run."""
    with store.guard() as redis:
        found = redis.zrangebylex(store.keys.audit_more, f"[{id}", f"({id}~")
    return json.loads(found[0][len(id) :]) if found else None


def split_detail(record: AuditRecord) -> tuple[dict[str, Any], dict[str, Any]]:
    """What an erasure leaves of an entry's detail, and what it takes."""
    detail = json.loads(record["detail"])
    detail = detail.pop("request", {}) | detail
    return {name: detail.pop(name) for name in _FACTS if name in detail}, detail


def without_detail(record: AuditRecord) -> str | None:
    """The record as an erasure leaves it, or None if it is so already."""
    facts, rest = split_detail(record)
    return json.dumps(record | {"detail": json.dumps(facts)}) if rest else None
