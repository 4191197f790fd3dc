"""The routes for programs."""

import itertools
import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from orchestrator.batchfiles import export
from orchestrator.client import actions, audit_log, bulk, controls, erasure, models, schedules, search, signals, story
from orchestrator.client.failed_items import retry_failed_items
from orchestrator.client.models import AuditEntry, Listing, Page, RunInfo, RunSummary, Status
from orchestrator.client.timing import Timing
from orchestrator.errors import ConflictError
from orchestrator.metrics import exposition
from orchestrator.store import browsing
from orchestrator.store.protocol import keys
from orchestrator.store.protocol.limiting import Priority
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
    Name,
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

T = TypeVar("T")
_MEDIA = {"csv": "text/csv", "json": "application/json", "jsonl": "application/x-ndjson"}


class ForPerson(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: str | None = Field(default=None, description="With a delegate token, the person for whom this is done.")
    roles: list[str] | None = Field(default=None, description="That person's. The token must have each.")


class NewRun(ForPerson):
    flow: str
    input: Any = None
    run_id: str | None = Field(default=None, description="Give one, and the call is safe to repeat.")
    labels: dict[str, str] | None = None
    at: AwareDatetime | None = Field(default=None, description="The run is stored now, and begins then.")
    priority: Priority = "normal"


class LimitChange(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", strict=True)

    rate: float | None = None
    per: float | None = Field(default=None, description="Seconds.")
    concurrency: int | None = None
    paused: bool | None = None


class NewSignal(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    key: str
    value: Any = None
    id: str | None = Field(default=None, description="Give one, and the call is safe to repeat.")


class Stored(BaseModel):
    stored: bool = Field(description="False for a repeat.")


class NewSchedule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    flow: str
    input: Any = None
    cron: str | None = None
    every: float | None = Field(default=None, description="Seconds, in place of `cron`.")
    timezone: str = "UTC"
    overlap: Literal["skip", "allow"] = "skip"
    paused: bool = False


class Answer(ForPerson):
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


def _page(found: list[T], cursor: str | None, limit: int) -> Page[T]:
    """Of a list that is paged by offset. `found` has one item more if there is another page."""
    return Page(items=found[:limit], next=str(int(cursor or 0) + limit) if found[limit:] else None)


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
    caller = caller.acting_for(body.by, body.roles)
    caller.require("submit")
    run_id, created = service.start(
        caller, body.flow, body.input, body.run_id, body.labels, at=body.at, priority=body.priority
    )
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


@router.get(
    "/api/runs/{run_id}/items/export",
    response_class=Response,
    responses=_gives(_MEDIA["csv"], _MEDIA["json"]) | _refusals(404, 409),
)
def export_items(
    service: Served,
    _: Reader,
    run_id: RunId,
    format: Literal["csv", "json"] = "csv",
    outcome: str = "",
    search: str = "",
) -> Response:
    """A batch's items as they stand, whatever the run's status."""
    batch = service.batch(run_id, service.views.summary(run_id).flow)
    if batch is None:
        raise ConflictError(f"The run {run_id!r} has no items. It is no batch, has not begun, or was erased.")
    name = "results" if batch.results else "results-so-far"
    return _download(name, format, [export(batch.rows(batch.matching(outcome, search)), format)])


@router.post("/api/runs/{run_id}/retry-items", responses=_refusals(404, 409))
def retry_items(service: Served, caller: Submitter, run_id: RunId) -> RunInfo:
    """Start a run with the rows of a completed batch whose items failed. A repeat gives the same run."""
    return service.views.info(retry_failed_items(service.store, service.settings, run_id, caller.name))


@router.post("/api/runs/{run_id}/cancel", responses=_refusals(404, 409))
def cancel_run(service: Served, caller: Operator, run_id: RunId, undo: bool = False) -> RunInfo:
    """With `undo`, the run is cancelled once its steps have been undone."""
    actions.cancel(service.store, run_id, caller.name, undo)
    return service.views.info(run_id)


@router.post("/api/runs/{run_id}/retry", responses=_refusals(404, 409))
def retry_run(service: Served, caller: Operator, run_id: RunId) -> RunInfo:
    """Go on from what failed or stuck, keeping all that finished."""
    actions.retry(service.store, run_id, caller.name)
    return service.views.info(run_id)


@router.post("/api/runs/{run_id}/pause", responses=_refusals(404, 409))
def pause_run(service: Served, caller: Operator, run_id: RunId) -> RunInfo:
    """No node of it begins until it is resumed."""
    controls.pause(service.store, run_id, True, caller.name)
    return service.views.info(run_id)


@router.post("/api/runs/{run_id}/resume", responses=_refusals(404))
def resume_run(service: Served, caller: Operator, run_id: RunId) -> RunInfo:
    controls.pause(service.store, run_id, False, caller.name)
    return service.views.info(run_id)


@router.post("/api/runs/{run_id}/erase", responses=_refusals(404, 409))
def erase_run(service: Served, caller: Operator, run_id: RunId, shared_state: bool = False) -> models.Erasure:
    """Remove an ended run's data for good. `shared_state` removes its session's and its user's state too."""
    return erasure.erase(service.views, run_id, caller.name, shared_state)


@router.post(
    "/api/signals",
    status_code=201,
    responses={200: {"model": Stored, "description": "A repeat"}} | _refusals(400, 413),
)
def send_signal(service: Served, caller: Submitter, body: NewSignal, response: Response) -> Stored:
    """It is kept until a run waits for it. The same `name`, `key` and `id` again do nothing."""
    stored = signals.send(service.store, service.settings, body.name, body.value, body.key, body.id, caller.name)
    response.status_code = 201 if stored else 200
    return Stored(stored=stored)


@router.get("/api/signals")
def list_signals(service: Served, _: Reader, cursor: Cursor = None, limit: Limit = 50) -> Page[models.Signal]:
    """Those that no run has taken, newest first."""
    return _page(signals.untaken(service.views, int(cursor or 0), limit + 1), cursor, limit)


@router.delete("/api/signals/{number}", status_code=204, responses=_refusals(404))
def drop_signal(service: Served, caller: Operator, number: int) -> None:
    signals.drop(service.store, number, caller.name)


@router.get("/api/schedules")
def list_schedules(service: Served, _: Reader, cursor: Cursor = None, limit: Limit = 50) -> Page[models.Schedule]:
    """By name."""
    return _page(schedules.listed(service.views, int(cursor or 0), limit + 1), cursor, limit)


@router.put("/api/schedules/{name}", responses=_refusals(400, 404, 413))
def set_schedule(service: Served, caller: Operator, name: Name, body: NewSchedule) -> models.Schedule:
    """Create or change it. Setting the same again changes nothing."""
    if body.input is not None and (flow := service.flow(body.flow)):
        service.check_input(flow, body.input)
    timing = Timing.checked(body.cron, body.every, body.timezone)
    schedules.put(
        service.store, service.settings, name, body.flow, body.input, timing, body.overlap, body.paused, caller.name
    )
    return schedules.one(service.views, name)


@router.post("/api/schedules/{name}/pause", responses=_refusals(404))
def pause_schedule(service: Served, caller: Operator, name: Name) -> models.Schedule:
    schedules.pause(service.store, name, True, caller.name)
    return schedules.one(service.views, name)


@router.post("/api/schedules/{name}/resume", responses=_refusals(404))
def resume_schedule(service: Served, caller: Operator, name: Name) -> models.Schedule:
    schedules.pause(service.store, name, False, caller.name)
    return schedules.one(service.views, name)


@router.post("/api/schedules/{name}/trigger", responses=_refusals(404, 409))
def trigger_schedule(service: Served, caller: Operator, name: Name, run_id: str | None = None) -> RunInfo:
    """Start its run now. Give a `run_id`, and the call is safe to repeat."""
    run_id = schedules.triggered_id(name) if run_id is None else run_id
    schedules.trigger(service.store, service.settings, name, run_id, caller.name)
    return service.views.info(run_id)


@router.delete("/api/schedules/{name}", status_code=204, responses=_refusals(404))
def delete_schedule(service: Served, caller: Operator, name: Name) -> None:
    """Its runs go on."""
    schedules.delete(service.store, name, caller.name)


@router.get("/api/limits")
def list_limits(service: Served, _: Reader) -> Page[models.LimitInfo]:
    """Each with what runs and waits, in one page."""
    return Page(items=controls.all_limits(service.store), next=None)


@router.post("/api/limits/{name}", responses=_refusals(400, 404))
def set_limit(service: Served, caller: Operator, name: str, body: LimitChange) -> models.LimitInfo:
    """At once, whatever the code declares, until it is reset."""
    controls.set_limit(service.store, name, **body.model_dump(), by=caller.name)
    return controls.limit(service.store, name)


@router.post("/api/limits/{name}/reset", status_code=204, responses=_refusals(404))
def reset_limit(service: Served, caller: Operator, name: str) -> None:
    """Go back to what the code declares. That ends a pause too."""
    controls.reset_limit(service.store, name, caller.name)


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
    service.answer(caller.acting_for(body.by, body.roles), request_id, body.value, body.opened_at)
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
