"""The inbox, one request, and one decision for many."""

import contextlib
import datetime as dt
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from pydantic import AwareDatetime, TypeAdapter, ValidationError

from orchestrator.client import models
from orchestrator.errors import (
    ConflictError,
    InvalidAnswerError,
    LimitError,
    NotAllowedError,
    NotFoundError,
    OrchestratorError,
    WorkflowDataError,
)
from orchestrator.web.forms import AnswerForm
from orchestrator.web.pages.posting import Posted, see, text
from orchestrator.web.parameters import Anyone, Cursor, Reviewer, Served
from orchestrator.web.refusals import status_of
from orchestrator.web.rendering import render, url
from orchestrator.web.roles import Caller
from orchestrator.web.routing import StrictRoute
from orchestrator.web.service import RequestFilter, Service

router = APIRouter(route_class=StrictRoute)

_PAGE = 50
_MOST_AT_ONCE = 200
_FILTERS = ("search", "flow", "role", "run_id", "show", "cursor")
_moment = TypeAdapter(AwareDatetime)


@router.get("/inbox")
def inbox(
    service: Served,
    caller: Reviewer,
    request: Request,
    search: str = "",
    flow: str = "",
    role: str = "",
    run_id: str = "",
    show: str = "",
    cursor: Cursor = None,
    answered: str = "",
) -> Response:
    wanted = RequestFilter(service.typed_run_id(run_id), flow, role.strip(), search.strip(), mine=show != "all")
    page = service.requests(caller, wanted, cursor, _PAGE)
    filters = {"search": search, "flow": flow, "role": role, "run_id": run_id, "show": show}
    return render(
        request,
        "inbox",
        cards=[(item, AnswerForm(item.response_schema)) for item in page.items],
        next=page.next,
        cursor=cursor,
        total=service.count_requests(caller, wanted),
        filters=filters,
        back=url("inbox", cursor=cursor, **filters).partition("?")[2],
        flows=[flow.name for flow in service.views.flows()],
        answered=_just_answered(service, caller, answered),
    )


def _just_answered(service: Service, caller: Caller, request_id: str) -> models.Request | None:
    """Read from the store, so that no link can make the page claim an answer."""
    with contextlib.suppress(NotFoundError, NotAllowedError):
        found = service.request(caller, request_id) if request_id else None
        if found and (found.answered_by == caller.name or (found.status == "open" and found.reason)):
            return found
    return None


def _inbox_url(back: str, answered: str = "") -> str:
    return url("inbox", answered=answered, **{name: value for name, value in parse_qsl(back) if name in _FILTERS})


def _told(error: Exception, request_id: str) -> str:
    """Beside the request itself, its id is only noise."""
    text = str(error).replace(f"Request {request_id}", "This request")
    return text.replace(f"request {request_id}", request_id).replace(request_id, "this one")


def _opened_at(text: str) -> dt.datetime:
    try:
        return _moment.validate_python(text)
    except ValidationError:
        raise WorkflowDataError("The form does not say which question it answers. Reload the page.") from None


@router.get("/requests/{request_id}")
def one_request(service: Served, caller: Anyone, request: Request, request_id: str) -> Response:
    item = service.request(caller, request_id)
    return render(request, "request", item=item, form=AnswerForm(item.response_schema), back="", error=None)


@router.post("/requests/{request_id}")
def answer(service: Served, caller: Anyone, request: Request, request_id: str, posted: Posted) -> Response:
    item = service.request(caller, request_id)
    caller.require(*item.roles or ["review"])
    form, back = AnswerForm(item.response_schema), text(posted, "back")
    try:
        service.answer(caller, request_id, form.read(posted), _opened_at(text(posted, "opened_at")))
    except InvalidAnswerError as error:
        form.blame(error.problems)
        status, problem = 422, "Nothing was recorded. Correct the answer and send it again."
    except (NotAllowedError, ConflictError) as error:
        status, problem, item = status_of(error), _told(error, request_id), service.request(caller, request_id)
    else:
        return see(_inbox_url(back, request_id) if caller.has_inbox else url("requests", request_id))
    return render(request, "request", status, item=item, form=form, back=back, error=problem)


@router.post("/decide")
def decide(service: Served, caller: Reviewer, request: Request, posted: Posted) -> Response:
    """First shows the selection with one form. That form comes back `confirmed`, and each request is answered."""
    # Each is a request's id and the time at which it opened.
    selected = dict(str(value).partition(" ")[::2] for value in posted.getlist("selected"))
    if len(selected) > _MOST_AT_ONCE:
        raise LimitError(f"At most {_MOST_AT_ONCE} requests can be decided at once. Select fewer.")
    openings = {id: _opened_at(opened) for id, opened in selected.items()}
    items, schema, left_out = _alike(service, caller, openings)
    back = text(posted, "back")
    context = {"items": items, "left_out": left_out, "back": back, "inbox": _inbox_url(back), "openings": openings}
    form = AnswerForm(schema)
    if not (items and text(posted, "confirmed")):
        return render(request, "decide", form=form, **context)
    try:
        value = form.read(posted)
    except InvalidAnswerError as error:
        form.blame(error.problems)
        return render(request, "decide", 422, form=form, **context)
    results: list[tuple[str, str, str | None]] = []
    for item in items:
        try:
            service.answer(caller, item.id, value, openings[item.id])
        except OrchestratorError as error:
            results.append((item.id, item.message, _told(error, item.id)))
        else:
            results.append((item.id, item.message, None))
    return render(request, "decided", results=[*results, *left_out], inbox=context["inbox"])


def _alike(
    service: Service, caller: Caller, openings: dict[str, dt.datetime]
) -> tuple[list[models.Request], dict[str, Any] | None, list[tuple[str, str, str]]]:
    """Those that can share a form with the first; that form's schema; and the id, message and reason of each other."""
    items: list[models.Request] = []
    schema = None
    left_out = []
    for id in openings:
        try:
            item = service.request(caller, id)
        except (NotFoundError, NotAllowedError) as error:
            left_out.append((id, id, str(error)))
            continue
        if not items:
            schema = item.response_schema
        elif item.response_schema != schema:
            if (shared := _shared(schema or {}, item.response_schema or {})) is None:
                left_out.append((id, item.message, "It takes another kind of answer. Decide it separately."))
                continue
            schema = shared
        items.append(item)
    return items, schema, left_out


def _shared(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any] | None:
    """Without the optional fields that differ, such as an amount with each request's own limit. None if more does."""
    theirs = other.get("properties", {})
    same = {name: field for name, field in one.get("properties", {}).items() if theirs.get(name) == field}
    shared = one | {"properties": same}
    fits = same and shared == other | {"properties": same} and same.keys() >= set(one.get("required", ()))
    return shared if fits else None
