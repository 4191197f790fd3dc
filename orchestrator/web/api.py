"""The routes for programs."""

import itertools
import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from orchestrator.batchfiles import export
from orchestrator.client import actions, models
from orchestrator.client.models import AuditEntry, Page, RunInfo, RunSummary, Status
from orchestrator.errors import ConflictError
from orchestrator.metrics import exposition
from orchestrator.store import browsing
from orchestrator.store.protocol import keys
from orchestrator.web import events
from orchestrator.web.exports import AuditFormat, audit_text
from orchestrator.web.parameters import (
    ENTRY_ID,
    Anyone,
    Auditor,
    Cursor,
    EntryCursor,
    Limit,
    Operator,
    Reader,
    Reviewer,
    RunId,
    Served,
    Submitter,
)
from orchestrator.web.refusals import Refusal
from orchestrator.web.routing import StrictRoute
from orchestrator.web.service import RequestFilter

_MEDIA = {"csv": "text/csv", "json": "application/json", "jsonl": "application/x-ndjson"}


class NewRun(BaseModel):
    model_config = ConfigDict(extra="forbid")

    flow: str
    input: Any = None
    run_id: str | None = Field(default=None, description="Give one, and the call is safe to repeat.")


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    value: Any
    opened_at: AwareDatetime | None = Field(
        default=None, description="The request's, as you read it. If it has opened again since, the answer is refused."
    )


class Health(BaseModel):
    status: Literal["ok"]


class _Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # Escaped, because a flow's text may hold what UTF-8 cannot.
        return json.dumps(content, separators=(",", ":")).encode()


def _refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal} for status in statuses}


def _gives(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {} for media_type in media_types}}}


def _download(name: str, format: str, parts: Iterable[str]) -> Response:
    # Excel needs the mark to read a CSV file as UTF-8.
    marked = itertools.chain(["\ufeff"] if format == "csv" else [], parts)
    headers = {"content-disposition": f'attachment; filename="{name}.{format}"'}
    return StreamingResponse((part.encode("utf-8", "replace") for part in marked), 200, headers, _MEDIA[format])


open_router = APIRouter()
# The gate checks the token. This scheme only tells OpenAPI about it.
router = APIRouter(
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses=_refusals(401, 403, 422, 429, 503),
    default_response_class=_Json,
    route_class=StrictRoute,
)


@open_router.get("/healthz", responses=_refusals(503))
def health(service: Served) -> Health:
    """Whether this replica can reach Redis."""
    browsing.ping(service.store)
    return Health(status="ok")


@router.get("/metrics", response_class=Response, responses=_gives("text/plain"))
def metrics(service: Served) -> Response:
    """Prometheus metrics. Any role."""
    body, media_type = exposition(service.store)
    return Response(body, media_type=media_type)


@router.get("/api/flows")
def list_flows(service: Served, _: Reader) -> Page[models.Flow]:
    """The flows that workers have announced, in one page."""
    return Page(items=service.views.flows(), next=None)


@router.post(
    "/api/runs",
    status_code=201,
    responses={200: {"model": RunInfo, "description": "A repeat"}} | _refusals(400, 409, 413),
)
def start_run(service: Served, caller: Submitter, body: NewRun, response: Response) -> RunInfo:
    """Start a run. The same `run_id`, flow and input again give the first run."""
    run_id, created = service.start(caller, body.flow, body.input, body.run_id)
    response.status_code = 201 if created else 200
    return service.views.info(run_id)


@router.get("/api/runs")
def list_runs(
    service: Served,
    _: Reader,
    status: Status | None = None,
    flow: str | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[RunSummary]:
    """Newest first."""
    return service.views.runs(status, flow, cursor, limit)


@router.get("/api/runs/{run_id}", responses=_refusals(404))
def get_run(service: Served, _: Reader, run_id: RunId) -> RunInfo:
    return service.views.info(run_id)


@router.get(
    "/api/runs/{run_id}/events", response_class=Response, responses=_gives("text/event-stream") | _refusals(404)
)
def follow_run(
    service: Served,
    _: Reader,
    request: Request,
    run_id: RunId,
    cursor: EntryCursor = None,
    last_event_id: Annotated[str | None, Header(pattern=ENTRY_ID)] = None,
) -> Response:
    """The run's log as server-sent events, until the run ends."""
    service.views.record(run_id)
    body = events.stream(service, request, run_id, last_event_id or cursor)
    return StreamingResponse(body, media_type="text/event-stream", headers={"x-accel-buffering": "no"})


@router.get(
    "/api/runs/{run_id}/export",
    response_class=Response,
    responses=_gives(_MEDIA["csv"], _MEDIA["json"]) | _refusals(404, 409),
)
def export_run(service: Served, _: Reader, run_id: RunId, format: Literal["csv", "json"] = "csv") -> Response:
    """The rows of a completed run's output."""
    run, (result,) = service.views.record(run_id, f"o{keys.ROOT}")
    if run["status"] != "completed":
        raise ConflictError(f"The run {run_id!r} is {run['status']}. Only a completed run has results.")
    return _download("results", format, [export(service.views.outcome(run, result)[0], format)])


@router.post("/api/runs/{run_id}/cancel", responses=_refusals(404, 409))
def cancel_run(service: Served, caller: Operator, run_id: RunId) -> RunInfo:
    actions.cancel(service.store, run_id, caller.name)
    return service.views.info(run_id)


@router.post("/api/runs/{run_id}/retry", responses=_refusals(404, 409))
def retry_run(service: Served, caller: Operator, run_id: RunId) -> RunInfo:
    """Go on from what failed or stuck, keeping all that finished."""
    actions.retry(service.store, run_id, caller.name)
    return service.views.info(run_id)


@router.get("/api/requests")
def list_requests(
    service: Served,
    caller: Reviewer,
    run_id: str | None = None,
    flow: str | None = None,
    role: str | None = None,
    search: Annotated[str | None, Query(description="Text in the message.")] = None,
    mine: Annotated[bool, Query(description="Only those that you have a role for.")] = False,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[models.Request]:
    """Open requests, oldest first. A page may be short or empty: go on until `next` is null."""
    return service.requests(caller, RequestFilter(run_id, flow, role, search, mine), cursor, limit)


@router.get("/api/requests/{request_id}", responses=_refusals(404))
def get_request(service: Served, caller: Anyone, request_id: str) -> models.Request:
    """Open or settled."""
    return service.request(caller, request_id)


@router.post("/api/requests/{request_id}/answer", responses=_refusals(400, 404, 409, 413))
def answer_request(service: Served, caller: Anyone, request_id: str, body: Answer) -> models.Request:
    """The first valid answer wins. Its sender may repeat it."""
    service.answer(caller, request_id, body.value, body.opened_at)
    return service.views.request(request_id)


@router.get("/api/audit")
def list_audit(
    service: Served, _: Auditor, run_id: str | None = None, cursor: EntryCursor = None, limit: Limit = 50
) -> Page[AuditEntry]:
    """Newest first."""
    return service.views.audit(run_id or None, cursor, limit)


@router.get("/api/audit/export", response_class=Response, responses=_gives(*_MEDIA.values()))
def export_audit(
    service: Served, _: Auditor, run_id: str | None = None, format: AuditFormat = "csv", cursor: EntryCursor = None
) -> Response:
    """Every entry, oldest first."""
    parts = audit_text(service.views, run_id or None, format, cursor)
    return _download("audit", format, itertools.chain([next(parts)], parts))  # A refusal must precede the headers.
