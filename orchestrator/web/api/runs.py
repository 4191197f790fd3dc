"""Starting runs, reading one, and changing one."""

from typing import Annotated, Any, Literal

from fastapi import Header, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, Field

from orchestrator.batchfiles import export
from orchestrator.client import actions, erasure, models
from orchestrator.client.failed_items import retry_failed_items
from orchestrator.client.models import RunInfo
from orchestrator.errors import ConflictError
from orchestrator.store.protocol import keys
from orchestrator.store.protocol.limiting import Priority
from orchestrator.web import events
from orchestrator.web.api.common import MEDIA, ForPerson, download, gives, new_router, refusals
from orchestrator.web.parameters import ENTRY_ID, EntryCursor, Operator, Reader, RunId, Served, Submitter

router = new_router()


class NewRun(ForPerson):
    flow: str
    input: Any = None
    run_id: str | None = Field(default=None, description="Give one, and the call is safe to repeat.")
    labels: dict[str, str] | None = None
    at: AwareDatetime | None = Field(default=None, description="The run is stored now, and begins then.")
    priority: Priority = "normal"


@router.post(
    "/api/runs",
    status_code=201,
    responses={200: {"model": RunInfo, "description": "A repeat"}} | refusals(400, 409, 413),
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


@router.get("/api/runs/{run_id}", responses=refusals(404))
def get_run(service: Served, _: Reader, run_id: RunId) -> RunInfo:
    return service.views.info(run_id)


@router.get("/api/runs/{run_id}/events", response_class=Response, responses=gives("text/event-stream") | refusals(404))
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
    responses=gives(MEDIA["csv"], MEDIA["json"]) | refusals(404, 409),
)
def export_run(service: Served, _: Reader, run_id: RunId, format: Literal["csv", "json"] = "csv") -> Response:
    """The rows of a completed run's output."""
    run, (result,) = service.views.record(run_id, f"o{keys.ROOT}")
    if "erased" in run:
        raise ConflictError(f"The run {run_id!r} has been erased, so it has no results.")
    if run["status"] != "completed":
        raise ConflictError(f"The run {run_id!r} is {run['status']}. Only a completed run has results.")
    return download("results", format, [export(service.views.outcome(run, result)[0], format)])


@router.get(
    "/api/runs/{run_id}/items/export",
    response_class=Response,
    responses=gives(MEDIA["csv"], MEDIA["json"]) | refusals(404, 409),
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
    return download(name, format, [export(batch.rows(batch.matching(outcome, search)), format)])


@router.post("/api/runs/{run_id}/retry-items", responses=refusals(404, 409))
def retry_items(service: Served, caller: Submitter, run_id: RunId) -> RunInfo:
    """Start a run with the rows of a completed batch whose items failed. A repeat gives the same run."""
    return service.views.info(retry_failed_items(service.store, service.settings, run_id, caller.name))


@router.post("/api/runs/{run_id}/cancel", responses=refusals(404, 409))
def cancel_run(service: Served, caller: Operator, run_id: RunId, undo: bool = False) -> RunInfo:
    """With `undo`, the run is cancelled once its steps have been undone."""
    actions.cancel(service.store, run_id, caller.name, undo)
    return service.views.info(run_id)


@router.post("/api/runs/{run_id}/retry", responses=refusals(404, 409))
def retry_run(service: Served, caller: Operator, run_id: RunId) -> RunInfo:
    """Go on from what failed or stuck, keeping all that finished."""
    actions.retry(service.store, run_id, caller.name)
    return service.views.info(run_id)


@router.post("/api/runs/{run_id}/pause", responses=refusals(404, 409))
def pause_run(service: Served, caller: Operator, run_id: RunId) -> RunInfo:
    """No node of it begins until it is resumed."""
    actions.pause(service.store, run_id, True, caller.name)
    return service.views.info(run_id)


@router.post("/api/runs/{run_id}/resume", responses=refusals(404))
def resume_run(service: Served, caller: Operator, run_id: RunId) -> RunInfo:
    actions.pause(service.store, run_id, False, caller.name)
    return service.views.info(run_id)


@router.post("/api/runs/{run_id}/erase", responses=refusals(404, 409))
def erase_run(service: Served, caller: Operator, run_id: RunId, shared_state: bool = False) -> models.Erasure:
    """Remove an ended run's data for good. `shared_state` removes its session's and its user's state too."""
    return erasure.erase(service.views, run_id, caller.name, shared_state)
