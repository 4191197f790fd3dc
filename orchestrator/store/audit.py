"""The audit log as Redis holds it. `audit` in lua/lib/history.lua writes it."""

import json

from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.records import AuditRecord

_LATEST_TIME, _LAST_PLACE = 10**13 - 1, 10**6 - 1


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
