"""Erasing a run, and retrying or cancelling all that a filter picks."""

from fastapi import APIRouter, Request, Response

from orchestrator.client import bulk, erasure
from orchestrator.client.search import RunFilter
from orchestrator.web.pages.posting import Posted, text
from orchestrator.web.parameters import Labels, Operator, RunId, Served
from orchestrator.web.rendering import render
from orchestrator.web.routing import StrictRoute
from orchestrator.web.service import MOST_CHANGED

router = APIRouter(route_class=StrictRoute)


@router.post("/runs/{run_id}/erase")
def erase(service: Served, caller: Operator, request: Request, run_id: RunId, form: Posted) -> Response:
    erased = erasure.erase(service.views, run_id, caller.name, bool(text(form, "shared_state")))
    return render(request, "erased", erased=erased)


@router.get("/many/{change}")
def count(
    service: Served,
    _: Operator,
    request: Request,
    change: bulk.Change,
    label: Labels,
    status: str = "",
    flow: str = "",
    since: str = "",
    until: str = "",
) -> Response:
    found = bulk.matching(service.views, change, RunFilter.parse(flow, status, label, since, until))
    return render(request, "many", change=change, count=len(found), runs=found[:MOST_CHANGED], outcomes=None)


@router.post("/many/{change}")
def apply(service: Served, caller: Operator, request: Request, change: bulk.Change, form: Posted) -> Response:
    """The form names the runs that were counted, so that no other is changed."""
    ids = [id for id in text(form, "run_ids").splitlines() if id]
    return render(request, "many", change=change, outcomes=service.change_each(caller, change, ids))
