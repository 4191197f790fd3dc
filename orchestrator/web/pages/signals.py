"""The signals that no run has taken, and sending one."""

import uuid
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from orchestrator.client import signals
from orchestrator.errors import LimitError, WorkflowDataError
from orchestrator.store.signals import count_untaken
from orchestrator.web.pages.posting import Posted, see, text
from orchestrator.web.parameters import Operator, Reader, Served, Submitter, parse_json
from orchestrator.web.refusals import status_of
from orchestrator.web.rendering import render, url
from orchestrator.web.service import Service

router = APIRouter()

_PAGE = 50


@router.get("/signals")
def listing(
    service: Served,
    _: Reader,
    request: Request,
    name: str = "",
    key: str = "",
    run_id: str = "",
    sent: bool = False,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    """`run_id` is that of the run whose page led here, and is gone back to."""
    return _page(service, request, 200, {"name": name, "key": key, "value": "", "run_id": run_id}, None, offset, sent)


@router.post("/signals")
def send(service: Served, caller: Submitter, request: Request, posted: Posted) -> Response:
    entered = {name: text(posted, name) for name in ("name", "key", "value", "run_id")}
    try:
        value = parse_json(entered["value"]) if entered["value"].strip() else None
        # The page comes with an id of its own, so that a double click sends one signal.
        id = text(posted, "id") or None
        signals.send(service.store, service.settings, entered["name"], value, entered["key"], id, caller.name)
    except (WorkflowDataError, LimitError) as error:
        return _page(service, request, status_of(error), entered, str(error))
    return see(url("runs", entered["run_id"]) if entered["run_id"] else url("signals", sent=1))


@router.post("/signals/{number}/drop")
def drop(service: Served, caller: Operator, number: int, _: Posted) -> Response:
    signals.drop(service.store, number, caller.name)
    return see(url("signals"))


def _page(
    service: Service, request: Request, status: int, entered: dict[str, str], error: str | None, offset: int = 0,
    sent: bool = False,
) -> Response:  # fmt: skip
    total = count_untaken(service.store)
    return render(
        request, "signals", status, signals=signals.untaken(service.views, offset, _PAGE), total=total, offset=offset,
        next=offset + _PAGE if total > offset + _PAGE else None, entered=entered, error=error, sent=sent,
        proposed_id=uuid.uuid4().hex,
    )  # fmt: skip
