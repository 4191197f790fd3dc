"""The inbox: the open requests as a table."""

import contextlib
import dataclasses
import datetime as dt
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response

from orchestrator.client.models import Decision
from orchestrator.client.views import cursor_number
from orchestrator.errors import NotAllowedError, NotFoundError, WorkflowDataError
from orchestrator.web import table
from orchestrator.web.forms import verdict_of
from orchestrator.web.open_requests import Entry, sum_of
from orchestrator.web.parameters import Anyone, Reviewer, Served
from orchestrator.web.rendering import label, render, url
from orchestrator.web.roles import Caller
from orchestrator.web.routing import check_query
from orchestrator.web.service import Service

router = APIRouter()

_PAGE = 50
_OWN = ("search", "flow", "role", "run_id", "show", "sort", "cursor")
_MOST_FILTERS = 20
_VALIDATED_WITHIN = dt.timedelta(seconds=30)


@dataclasses.dataclass(frozen=True)
class Query:
    """What an address of the inbox asks for. Forms carry it as `back`, to lead there again."""

    given: dict[str, str]

    @classmethod
    def of(cls, parameters: Mapping[str, str] | str) -> Self:
        pairs = parse_qsl(parameters) if isinstance(parameters, str) else parameters.items()
        given = {name: text for name, text in pairs if text.strip() and (name in _OWN or name.startswith(table.COLUMN))}
        if len(given) > len(_OWN) + _MOST_FILTERS:
            raise WorkflowDataError(f"At most {_MOST_FILTERS} columns can be filtered at once. Clear some.")
        return cls(given)

    def __getitem__(self, name: str) -> str:
        return self.given.get(name, "").strip()

    @property
    def where(self) -> dict[str, str]:
        return {name.removeprefix(table.COLUMN): self[name] for name in self.given if name not in _OWN}

    @property
    def filters(self) -> bool:
        return bool(self.given.keys() - {"sort", "cursor", "show"})

    def url(self, **changes: object) -> str:
        return url("inbox", **self.given | changes)

    @property
    def back(self) -> str:
        return self.url().partition("?")[2]


@dataclasses.dataclass(frozen=True)
class Listed:
    entries: list[Entry]
    columns: list[table.Column]
    for_others: int
    """How many wait for roles that the caller lacks, if the caller may know."""
    beyond: int
    problem: str | None


def listed(service: Service, caller: Caller, query: Query) -> Listed:
    displays = service.displays()
    entries, beyond = service.open_requests.current(displays)
    if run_id := service.typed_run_id(query.given.get("run_id", "")):
        entries = [entry for entry in entries if entry.run_id == run_id]
    if flow := query["flow"]:
        entries = [entry for entry in entries if entry.flow == flow]
    if role := query["role"]:
        entries = [entry for entry in entries if role in entry.roles]
    everyones = len(entries)
    if not (caller.has("operate") or (query["show"] == "all" and caller.has("review"))):
        entries = [entry for entry in entries if not caller.roles.isdisjoint(entry.roles)]
    for_others = everyones - len(entries) if caller.reads_runs else 0
    columns = table.columns_of(entries, displays)
    known = {column.name for column in columns}
    columns += (table.Column(name, label(name), False) for name in query.where if name not in known)
    entries = table.searched(entries, query["search"])
    try:
        for column in columns:
            if wanted := query.where.get(column.name):
                entries = table.filtered(entries, column, wanted)
    except WorkflowDataError as error:
        return Listed([], columns, for_others, beyond, str(error))
    entries = table.ordered(entries, columns, query["sort"]) if query["sort"] else entries
    return Listed(entries, columns, for_others, beyond, None)


@router.get("/inbox")
def inbox(service: Served, caller: Reviewer, request: Request, answered: str = "") -> Response:
    query = Query.of(request.query_params)
    columns = (name for name in request.query_params if name.startswith(table.COLUMN))
    check_query(request, dict.fromkeys([*_OWN, "answered", *columns], False))
    found = listed(service, caller, query)
    count = len(found.entries)
    # Once the last page has been decided, the one before it is shown.
    first = min(cursor_number(query["cursor"] or None) or 0, max(count - 1, 0) // _PAGE * _PAGE)
    return render(
        request,
        "inbox",
        422 if found.problem else 200,
        query=query,
        found=found,
        rows=found.entries[first : first + _PAGE],
        first=first,
        size=_PAGE,
        sums=sum_of(found.entries),
        flows=list(service.displays()),
        no_workers=not service.views.workers(),
        **_receipt(service, caller, answered),
    )


@router.get("/inbox/receipts/{request_id}")
def receipt(service: Served, caller: Anyone, request: Request, request_id: str) -> Response:
    """The part of the inbox that follows an answer, since a validator on a worker may yet refuse it."""
    return render(request, "receipt", **_receipt(service, caller, request_id))


def _receipt(service: Service, caller: Caller, request_id: str) -> dict[str, Any]:
    """Read from the store, so that no link can make the page claim an answer."""
    found: Decision | None = None
    with contextlib.suppress(NotFoundError, NotAllowedError):
        found = service.decision(caller, request_id) if request_id else None
    if found and not (caller.is_named(found.answered_by) or (found.status == "open" and found.reason)):
        found = None
    fresh = found and found.settled_at and dt.datetime.now(dt.UTC) - found.settled_at < _VALIDATED_WITHIN
    return {"answered": found, "verdict": found and verdict_of(found.answer), "fresh": fresh}
