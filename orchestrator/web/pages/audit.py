"""The audit log."""

from fastapi import APIRouter, Request, Response

from orchestrator.client import audit_log
from orchestrator.web.parameters import Auditor, EntryCursor, Labels, Served
from orchestrator.web.rendering import render
from orchestrator.web.routing import StrictRoute

router = APIRouter(route_class=StrictRoute)


@router.get("/audit")
def audit(
    service: Served,
    _: Auditor,
    request: Request,
    label: Labels,
    run_id: str = "",
    by: str = "",
    action: str = "",
    since: str = "",
    until: str = "",
    cursor: EntryCursor = None,
) -> Response:
    run_id, by = service.typed_run_id(run_id), by.strip()
    page = audit_log.entries(
        service.views, audit_log.AuditFilter.parse(run_id, by, action, label, since, until), cursor
    )
    filters = {"run_id": run_id, "by": by, "action": action, "label": label, "since": since, "until": until}
    return render(request, "audit", displays=service.displays(), page=page, filters=filters, cursor=cursor)
