"""The open requests, kept in this process's memory so that thousands can be searched and sorted by their payloads.

It is only ever used to list them. A decision reads its request from Redis.
"""

import collections
import dataclasses
import datetime as dt
import json
import threading
from collections.abc import Iterable
from typing import Any

from orchestrator.client.models import Request
from orchestrator.client.views import Views, moment
from orchestrator.store import browsing, queries
from orchestrator.store.protocol.statuses import ENDED
from orchestrator.values.display import UNDECLARED, Amount, Display, add_up, fields_of

MOST = 50_000
_READ = 500
_LONGEST_TEXT = 10_000
_LONGEST_CELL = 300
_MOST_FIELDS = 40


@dataclasses.dataclass(slots=True)
class Entry:
    """What a table needs of a request."""

    id: str
    run_id: str
    flow: str
    roles: tuple[str, ...]
    """Those that may answer."""
    message: str
    opened_at: dt.datetime
    deadline: dt.datetime | None
    linked: str | None
    refused: str | None
    """Why the last answer was."""
    cells: dict[str, Any]
    """The payload's single values, with money as `Amount`s."""
    amount: Amount | None
    item: str
    """The same for requests about one item and amount."""
    text: str

    @property
    def selection(self) -> str:
        """Names this asking, and no later one."""
        return f"{self.id} {self.opened_at.isoformat()}"


def entry_of(request: Request, display: Display) -> Entry:
    payload = request.payload
    fields = fields_of(payload) if isinstance(payload, dict) or payload is None else {"payload": payload}
    cells: dict[str, Any] = {}
    for name in display.request_columns or list(fields)[:_MOST_FIELDS]:
        value = (display._amount_(fields, name) if name in display.money else None) or fields.get(name)
        if type(value) is list:
            value = ", ".join(map(str, value[:50])) if display.request_columns else None
        if value is not None:
            cells[name] = _cut(value) if isinstance(value, str) else value
    shown = [str(value) for value in cells.values() if isinstance(value, Amount)]
    words = [request.message, request.run_id, *shown, *(text.replace(",", "") for text in shown), *_values(payload)]
    key, amount = fields.get(display.key or ""), display._amount_(fields)
    return Entry(
        id=request.id,
        run_id=request.run_id,
        flow=request.flow,
        roles=tuple(request.roles or ["review"]),
        message=_cut(request.message),
        opened_at=request.opened_at,
        deadline=request.deadline,
        linked=request.separate,
        refused=request.reason and _cut(request.reason),
        cells=cells,
        amount=amount,
        item=request.id if key is None else f"{request.run_id} {key} {amount}",
        text="\n".join(words)[:_LONGEST_TEXT].casefold(),
    )


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def _values(data: Any) -> list[str]:
    found, left = list[str](), collections.deque([data])
    while left and len(found) < _LONGEST_TEXT:
        value = left.popleft()
        if isinstance(value, dict | list):
            left += value.values() if isinstance(value, dict) else value
        elif value is not None:
            found.append(str(value)[:_LONGEST_TEXT])
    return found


def sum_of(entries: Iterable[Entry]) -> list[Amount]:
    """An item that two people are asked about counts once."""
    return add_up({entry.item: entry.amount for entry in entries if entry.amount}.values())


class OpenRequests:
    def __init__(self, views: Views) -> None:
        self._views, self._lock = views, threading.Lock()
        self._made_with: object = None
        self._version = (0, 0)
        self._entries: dict[str, Entry] = {}

    def current(self, displays: dict[str, Display]) -> tuple[list[Entry], int]:
        """The oldest `MOST`, oldest first, and how many there are beyond those."""
        store = self._views.store
        made_with = (displays, queries.sensitive_names(store))
        with self._lock:
            version = browsing.requests_version(store)
            if made_with != self._made_with:
                self._made_with, self._version, self._entries = made_with, (0, 0), {}
            if version != self._version:
                self._entries, self._version = self._read(displays), version
            entries = list(self._entries.values())
        # With no worker, the index still has those that are past their deadline, or whose run has ended.
        now, ended = moment(queries.now_ms(store)), self._ended_runs()
        entries = [e for e in entries if (e.deadline is None or e.deadline > now) and e.run_id not in ended]
        return entries, max(version[0] - MOST, 0)

    def _read(self, displays: dict[str, Display]) -> dict[str, Entry]:
        """A request changes only by being opened again, which gives it a later order."""
        store, known = self._views.store, self._entries
        wanted = browsing.opened_after(store, 0, MOST)
        for id in browsing.opened_after(store, self._version[1], MOST):
            known.pop(id, None)
        missing = [id for id in wanted if id not in known]
        for start in range(0, len(missing), _READ):
            for request in self._views.requests_by_id(missing[start : start + _READ]):
                known[request.id] = entry_of(request, displays.get(request.flow, UNDECLARED))
        return {id: known[id] for id in wanted if id in known}

    def _ended_runs(self) -> set[str]:
        runs = (json.loads(text) for text in browsing.runs_being_reaped(self._views.store))
        return {run["id"] for run in runs if run["status"] in ENDED}
