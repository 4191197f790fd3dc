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
from orchestrator.client import actions, audit_log, bulk, erasure, models, search, story
from orchestrator.client.models import AuditEntry, Listing, Page, RunInfo, RunSummary, Status
from orchestrator.errors import ConflictError
from orchestrator.metrics import exposition
from orchestrator.store import browsing
from orchestrator.store.protocol import keys
from orchestrator.values.labels import parse_labels
from orchestrator.web import events
from orchestrator.web.exports import AuditFormat, audit_text
from orchestrator.web.parameters import (
    ENTRY_ID,
    Anyone,
    Auditor,
    Cursor,
    EntryCursor,
    Labels,
    Limit,
    Moment,
    Operator,
    Reader,
    Reviewer,
    RunId,
    Served,
    Submitter,
)
from orchestrator.web.refusals import Refusal
from orchestrator.web.routing import StrictRoute
from orchestrator.web.service import MOST_CHANGED, RequestFilter

_MEDIA = {"csv": "text/csv", "json": "application/json", "jsonl": "application/x-ndjson"}


class NewRun(BaseModel):
    model_config = ConfigDict(extra="forbid")

    flow: str
    input: Any = None
    run_id: str | None = Field(default=None, description="Give one, and the call is safe to repeat.")
    labels: dict[str, str] | None = None


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    value: Any
    opened_at: AwareDatetime | None = Field(
        default=None, description="The request's, as you read it. If it has opened again since, the answer is refused."
    )


class Matches(BaseModel):
    count: int
    run_ids: list[str] = Field(description=f"The oldest {MOST_CHANGED:,}.")


class RunIds(BaseModel):
    model_config = ConfigDict(extra="forbid")

    run_ids: list[str]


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
    run_id, created = service.start(caller, body.flow, body.input, body.run_id, body.labels)
    response.status_code = 201 if created else 200
    return service.views.info(run_id)


@router.get("/api/runs", responses=_refusals(413))
def list_runs(
    service: Served,
    _: Reader,
    label: Labels,
    status: Status | None = None,
    flow: str | None = None,
    since: Moment = None,
    until: Moment = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Listing[RunSummary]:
    """Newest first. A run also has its executions' labels. A page may be short or empty: go on until `next` is null."""
    return search.runs(service.views, search.RunFilter.parse(flow, status, label, since, until), cursor, limit)


@router.get("/api/executions", responses=_refusals(413))
def find_executions(
    service: Served, _: Reader, label: Labels, cursor: Cursor = None, limit: Limit = 50
) -> Listing[models.FoundExecution]:
    """Those that have every label, newest first."""
    return search.find(service.views, parse_labels(label), cursor, limit)


@router.get("/api/story", responses=_refusals(413))
def get_story(service: Served, _: Reader, label: Labels, cursor: Cursor = None, limit: Limit = 50) -> models.Story:
    """The runs and executions that have the labels, and who answered what they asked."""
    return story.story(service.views, parse_labels(label), cursor, limit)


@router.get("/api/many/{change}", responses=_refusals(413))
def count_runs(
    service: Served,
    _: Operator,
    change: bulk.Change,
    label: Labels,
    status: Status | None = None,
    flow: str | None = None,
    since: Moment = None,
    until: Moment = None,
) -> Matches:
    """The runs that match and can be retried, or cancelled. Nothing is changed."""
    found = bulk.matching(service.views, change, search.RunFilter.parse(flow, status, label, since, until))
    return Matches(count=len(found), run_ids=[run.id for run in found[:MOST_CHANGED]])


@router.post("/api/many/{change}", responses=_refusals(400, 413))
def change_runs(service: Served, caller: Operator, change: bulk.Change, body: RunIds) -> Page[models.Outcome]:
    """Retry or cancel each, with a result for each."""
    return Page(items=service.change_each(caller, change, body.run_ids), next=None)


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
    if "erased" in run:
        raise ConflictError(f"The run {run_id!r} has been erased, so it has no results.")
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


@router.post("/api/runs/{run_id}/erase", responses=_refusals(404, 409))
def erase_run(service: Served, caller: Operator, run_id: RunId, shared_state: bool = False) -> models.Erasure:
    """Remove an ended run's data for good. `shared_state` removes its session's and its user's state too."""
    return erasure.erase(service.views, run_id, caller.name, shared_state)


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


@router.get("/api/audit", responses=_refusals(413))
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


@router.get("/api/audit/verify", responses=_refusals(409))
def verify_audit(service: Served, _: Auditor, link: str | None = None) -> models.Verification:
    """Check the archive's hash chain, and that it still leads to the `link` of an earlier check."""
    return audit_log.verify(service.views, link)


@router.get("/api/audit/export", response_class=Response, responses=_gives(*_MEDIA.values()) | _refusals(413))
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
    return _download("audit", format, itertools.chain([next(parts)], parts))  # A refusal must precede the headers.
