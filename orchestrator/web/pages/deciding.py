"""One decision for many requests: first the list of what would be decided, then a result for each."""

import dataclasses
import datetime as dt
import json
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import FormData

from orchestrator.client import actions
from orchestrator.client.models import Decision
from orchestrator.errors import (
    ConflictError,
    InvalidAnswerError,
    LimitError,
    NotAllowedError,
    NotFoundError,
    OrchestratorError,
    WorkflowDataError,
)
from orchestrator.values.display import UNDECLARED
from orchestrator.web import table
from orchestrator.web.forms import AnswerForm, verdict_of
from orchestrator.web.open_requests import Entry, entry_of, sum_of
from orchestrator.web.pages.inbox import Query, listed
from orchestrator.web.pages.posting import Posted, text
from orchestrator.web.pages.requests import opened_at, told
from orchestrator.web.parameters import Reviewer, Served
from orchestrator.web.rendering import render
from orchestrator.web.roles import Caller
from orchestrator.web.service import Service

router = APIRouter()

MOST_AT_ONCE = 10_000
_READ = 500
_Entered = dict[str, list[str]]
_drafts = TypeAdapter(dict[str, _Entered])


@dataclasses.dataclass
class _Chosen:
    """A selected request. With a `problem`, it is left out or was refused."""

    id: str
    opened_at: dt.datetime
    own: _Entered
    """What was typed on the request's own page. It comes before what is entered for all."""
    request: Decision | None = None
    entry: Entry | None = None
    problem: str | None = None
    unknown: bool = False

    @property
    def selection(self) -> str:
        return f"{self.id} {self.opened_at.isoformat()}"


@router.post("/decide")
def decide(service: Served, caller: Reviewer, request: Request, posted: Posted) -> Response:
    """The form of the first page names each request that it lists, and comes back `confirmed`."""
    query, confirmed = Query.of(text(posted, "back")), bool(text(posted, "confirmed"))
    chosen = _selected(service, caller, posted, query if text(posted, "matching") and not confirmed else None)
    _read(service, caller, chosen, confirmed)
    form = AnswerForm(_common_schema([one for one in chosen if not one.problem]))
    if not confirmed:
        _leave_out_barred(service, caller, chosen)
    elif ready := [one for one in chosen if not one.problem]:
        try:
            value = form.read(posted)
        except InvalidAnswerError as error:
            form.blame(error.problems)
            form.ask_for_secrets()
            return _page(service, request, "decide", 422, chosen, query, form=form)
        _answer_each(service, caller, ready, value, posted)
        return _page(service, request, "decided", 200, chosen, query, verdict=verdict_of(value))
    else:
        return _page(service, request, "decided", 200, chosen, query, verdict=None)
    return _page(service, request, "decide", 200, chosen, query, form=form)


def _selected(service: Service, caller: Caller, posted: FormData, matching: Query | None) -> list[_Chosen]:
    if matching:
        lines = [entry.selection for entry in listed(service, caller, matching).entries]
    else:
        lines = [line for value in posted.getlist("selected") for line in str(value).splitlines() if line]
    if len(lines) > MOST_AT_ONCE:
        raise LimitError(f"At most {MOST_AT_ONCE:,} requests can be decided at once. Narrow the filter.")
    try:
        drafts = _drafts.validate_json(text(posted, "drafts") or "{}")
    except ValidationError:
        raise WorkflowDataError("What was typed for single requests cannot be read. Reload the inbox.") from None
    chosen = {}
    for line in lines:
        id, _, opened = line.partition(" ")
        chosen[id] = _Chosen(id, opened_at(opened), drafts.get(line, {}))
    return list(chosen.values())


def _read(service: Service, caller: Caller, chosen: list[_Chosen], confirmed: bool) -> None:
    """A confirmation that is sent twice finds the caller's own answers, which it may repeat."""
    displays = service.displays()
    for start in range(0, len(chosen), _READ):
        some = chosen[start : start + _READ]
        found = {request.id: request for _, request in service.views.decisions([one.id for one in some])}
        for one in some:
            request = found.get(one.id)
            if request is None or not caller.may_read(request):
                one.problem = "It no longer exists, or is not for your roles."
                continue
            one.request, one.entry = request, entry_of(request, displays.get(request.flow, UNDECLARED))
            if not caller.may_answer(request):
                one.problem = f"It needs the role {' or '.join(one.entry.roles)}."
            elif request.opened_at != one.opened_at:
                one.problem = "It was asked again after you selected it. Read it, and decide again."
            elif request.status != "open" and not (confirmed and caller.is_named(request.answered_by)):
                one.problem = _settled(request)


def _settled(request: Decision) -> str:
    if request.status != "answered":
        return "Nobody answered before its deadline." if request.status == "expired" else "It is no longer needed."
    what = verdict_of(request.answer) or json.dumps(request.answer, ensure_ascii=False)[:200]
    return f"It was already answered by {request.answered_by or 'its default, or with no name'}: {what}."


def _leave_out_barred(service: Service, caller: Caller, chosen: list[_Chosen]) -> None:
    reasons = actions.barred(
        service.store, (one.request for one in chosen if one.request and not one.problem), caller.name
    )
    for one in chosen:
        one.problem = one.problem or reasons.get(one.id)


def _common_schema(chosen: list[_Chosen]) -> dict[str, Any] | None:
    """That of the first. Those that cannot share a form with it are left out."""
    schemas = [one.request.response_schema for one in chosen if one.request]
    schema = schemas[0] if schemas else None
    for one, own in zip(chosen, schemas, strict=True):
        if own != schema and (shared := _shared(schema or {}, own or {})):
            schema = shared
        elif own != schema:
            one.problem = "It takes another kind of answer. Decide it separately."
    return schema


def _shared(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any] | None:
    """Without the optional fields that differ, such as an amount with each request's own limit. None if more does."""
    theirs = other.get("properties", {})
    same = {name: field for name, field in one.get("properties", {}).items() if theirs.get(name) == field}
    shared = one | {"properties": same}
    fits = same and shared == other | {"properties": same} and same.keys() >= set(one.get("required", ()))
    return shared if fits else None


def _answer_each(service: Service, caller: Caller, chosen: list[_Chosen], value: Any, posted: FormData) -> None:
    for place, one in enumerate(chosen):
        assert one.request
        try:
            own = AnswerForm(one.request.response_schema).read(posted, one.own) if one.own else value
            service.answer_to(caller, one.request, own)
        except InvalidAnswerError as error:
            one.problem = " ".join(f"{path or 'The answer'} {reason}." for path, reason in error.problems.items())
        except (ConflictError, NotAllowedError, NotFoundError, LimitError) as error:
            one.problem = told(error, one.id)
            for _, now in service.views.decisions([one.id]):
                one.problem = one.problem if now.status == "open" else _settled(now)
        except OrchestratorError:
            one.problem, one.unknown = "Redis did not confirm it, so it may or may not be recorded.", True
            for later in chosen[place + 1 :]:
                later.problem = "It was not sent, since Redis is out of reach. Reload this page to go on."
            return


def _page(
    service: Service, request: Request, template: str, status: int, chosen: list[_Chosen], query: Query, **more: Any
) -> Response:
    taken = [one for one in chosen if not one.problem]
    entries = [one.entry for one in taken if one.entry]
    return render(
        request,
        template,
        status,
        taken=taken,
        left_out=[one for one in chosen if one.problem],
        columns=table.columns_of(entries, service.displays()) if template == "decide" else [],
        sums=sum_of(entries),
        unpriced=sum(entry.amount is None for entry in entries),
        linked=sum(entry.linked is not None for entry in entries),
        drafts=json.dumps({one.selection: one.own for one in taken if one.own}),
        query=query,
        **more,
    )
