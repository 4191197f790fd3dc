"""The audit log."""

import itertools

from fastapi import Response

from orchestrator.client import audit_log, models
from orchestrator.client.models import AuditEntry, Listing
from orchestrator.web.api.common import MEDIA, download, gives, new_router, refusals
from orchestrator.web.exports import AuditFormat, audit_text
from orchestrator.web.parameters import Auditor, EntryCursor, Labels, Limit, Moment, Served

router = new_router()


@router.get("/api/audit", responses=refusals(413))
def list_audit(
    service: Served,
    _: Auditor,
    label: Labels,
    run_id: str | None = None,
    by: str | None = None,
    action: str | None = None,
    since: Moment = None,
    until: Moment = None,
    cursor: EntryCursor = None,
    limit: Limit = 50,
) -> Listing[AuditEntry]:
    """Newest first. A page may be short or empty: go on until `next` is null."""
    wanted = audit_log.AuditFilter.parse(run_id, by, action, label, since, until)
    return audit_log.entries(service.views, wanted, cursor, limit)


@router.get("/api/audit/verify", responses=refusals(409))
def verify_audit(service: Served, _: Auditor, link: str | None = None) -> models.Verification:
    """Check the archive's hash chain, and that it still leads to the `link` of an earlier check."""
    return audit_log.verify(service.views, link)


@router.get("/api/audit/export", response_class=Response, responses=gives(*MEDIA.values()) | refusals(413))
def export_audit(
    service: Served,
    _: Auditor,
    label: Labels,
    run_id: str | None = None,
    by: str | None = None,
    action: str | None = None,
    since: Moment = None,
    until: Moment = None,
    format: AuditFormat = "csv",
    cursor: EntryCursor = None,
) -> Response:
    """Every entry that matches, oldest first."""
    wanted = audit_log.AuditFilter.parse(run_id, by, action, label, since, until)
    parts = audit_text(service.views, wanted, format, cursor)
    return download("audit", format, itertools.chain([next(parts)], parts))  # A refusal must precede the headers.
