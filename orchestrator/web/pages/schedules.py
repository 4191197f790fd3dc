"""The schedules, and what an operator can do with one."""

import uuid
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from orchestrator.client import schedules
from orchestrator.web.pages.posting import Posted, see, text
from orchestrator.web.parameters import Name, Operator, Reader, Served
from orchestrator.web.rendering import render, url

router = APIRouter()

_PAGE = 50


@router.get("/schedules")
def listing(
    service: Served, _: Reader, request: Request, offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Response:
    found = schedules.listed(service.views, offset, _PAGE + 1)
    return render(
        request,
        "schedules",
        schedules=found[:_PAGE],
        bad=service.bad_items(item.latest_run for item in found[:_PAGE] if item.latest_run),
        offset=offset,
        next=offset + _PAGE if found[_PAGE:] else None,
        no_workers=bool(found) and not service.views.workers(),
        nonce=uuid.uuid4().hex[:12],
    )


@router.post("/schedules/{name}/pause")
def pause(service: Served, caller: Operator, name: Name, _: Posted) -> Response:
    schedules.pause(service.store, name, True, caller.name)
    return see(url("schedules"))


@router.post("/schedules/{name}/resume")
def resume(service: Served, caller: Operator, name: Name, _: Posted) -> Response:
    schedules.pause(service.store, name, False, caller.name)
    return see(url("schedules"))


@router.post("/schedules/{name}/trigger")
def trigger(service: Served, caller: Operator, name: Name, posted: Posted) -> Response:
    # The page comes with a part of the id, so that a double click starts one run.
    run_id = schedules.triggered_id(name, text(posted, "nonce"))
    schedules.trigger(service.store, service.settings, name, run_id, caller.name)
    return see(url("runs", run_id))
