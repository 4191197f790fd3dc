"""One request, and its answer."""

import datetime as dt

from fastapi import APIRouter, Request, Response
from pydantic import AwareDatetime, TypeAdapter, ValidationError

from orchestrator.client import actions
from orchestrator.client.models import Decision
from orchestrator.errors import ConflictError, InvalidAnswerError, LimitError, NotAllowedError, WorkflowDataError
from orchestrator.values.display import UNDECLARED, fields_of
from orchestrator.web.forms import AnswerForm, verdict_of
from orchestrator.web.pages.inbox import Query
from orchestrator.web.pages.posting import Posted, see, text
from orchestrator.web.parameters import Anyone, Served
from orchestrator.web.refusals import status_of
from orchestrator.web.rendering import render, url
from orchestrator.web.roles import Caller
from orchestrator.web.service import Service

router = APIRouter()

_moment = TypeAdapter(AwareDatetime)


def opened_at(text: str) -> dt.datetime:
    try:
        return _moment.validate_python(text)
    except ValidationError:
        raise WorkflowDataError("The form does not say which question it answers. Reload the page.") from None


def told(error: Exception, request_id: str) -> str:
    """Beside the request itself, its id is only noise."""
    text = str(error).replace(f"Request {request_id}", "This request")
    return text.replace(f"request {request_id}", request_id).replace(request_id, "this one")


@router.get("/requests/{request_id}")
def one_request(service: Served, caller: Anyone, request: Request, request_id: str, back: str = "") -> Response:
    item = service.decision(caller, request_id)
    form = AnswerForm(item.response_schema)
    if item.reason and (refused := service.views.refused_answer(request_id, caller.name)):
        form.fill(*refused)
    return _page(service, caller, request, 200, item, form, Query.of(back))


@router.post("/requests/{request_id}")
def answer(service: Served, caller: Anyone, request: Request, request_id: str, posted: Posted) -> Response:
    item = service.decision(caller, request_id)
    caller.require(*item.roles or ["review"])
    form, query = AnswerForm(item.response_schema), Query.of(text(posted, "back"))
    seen = opened_at(text(posted, "opened_at"))
    try:
        service.answer(caller, request_id, form.read(posted), seen)
    except InvalidAnswerError as error:
        form.blame(error.problems)
        status, problem = 422, "Nothing was recorded. Correct the answer and send it again."
    except (NotAllowedError, ConflictError, LimitError) as error:
        status, problem, item = status_of(error), told(error, request_id), service.decision(caller, request_id)
    else:
        return see(query.url(answered=request_id) if caller.has_inbox else url("requests", request_id))
    if item.status == "open" and item.opened_at != seen:
        problem = "Nothing was recorded: this was asked again meanwhile. Read it, and answer again."
    elif item.status != "open" and status == 422:
        problem = "Nothing was recorded: this request is no longer open."
    form.ask_for_secrets()
    return _page(service, caller, request, status, item, form, query, problem)


def _page(
    service: Service,
    caller: Caller,
    request: Request,
    status: int,
    item: Decision,
    form: AnswerForm,
    query: Query,
    error: str | None = None,
) -> Response:
    displays, is_open = service.displays(), item.status == "open"
    display = displays.get(item.flow, UNDECLARED)
    others = service.open_requests.current(displays)[0] if item.separate else []
    return render(
        request,
        "request",
        status,
        item=item,
        form=form,
        query=query,
        error=error,
        display=display,
        amount=display._amount_(fields_of(item.payload)),
        verdict=verdict_of(item.answer),
        barred=is_open and actions.barred(service.store, [item], caller.name).get(item.id),
        linked=[e for e in others if (e.run_id, e.linked) == (item.run_id, item.separate) and e.id != item.id],
    )
