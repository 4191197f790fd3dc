"""The audit log."""

from fastapi import APIRouter, Request, Response

from orchestrator.web.parameters import Auditor, EntryCursor, Served
from orchestrator.web.rendering import render
from orchestrator.web.routing import StrictRoute

router = APIRouter(route_class=StrictRoute)


@router.get("/audit")
def audit(service: Served, _: Auditor, request: Request, run_id: str = "", cursor: EntryCursor = None) -> Response:
    run_id = service.typed_run_id(run_id)
    return render(request, "audit", page=service.views.audit(run_id or None, cursor), run_id=run_id, cursor=cursor)
