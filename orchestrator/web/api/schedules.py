"""The schedules."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from orchestrator.client import models, schedules
from orchestrator.client.models import Page, RunInfo
from orchestrator.client.timing import Timing
from orchestrator.web.api.common import new_router, page, refusals
from orchestrator.web.parameters import Cursor, Limit, Name, Operator, Reader, Served

router = new_router()


class NewSchedule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    flow: str
    input: Any = None
    cron: str | None = None
    every: float | None = Field(default=None, description="Seconds, in place of `cron`.")
    timezone: str = "UTC"
    overlap: Literal["skip", "allow"] = "skip"
    paused: bool = False


@router.get("/api/schedules")
def list_schedules(service: Served, _: Reader, cursor: Cursor = None, limit: Limit = 50) -> Page[models.Schedule]:
    """By name."""
    return page(schedules.listed(service.views, int(cursor or 0), limit + 1), cursor, limit)


@router.put("/api/schedules/{name}", responses=refusals(400, 404, 413))
def set_schedule(service: Served, caller: Operator, name: Name, body: NewSchedule) -> models.Schedule:
    """Create or change it. Setting the same again changes nothing."""
    if body.input is not None and (flow := service.flow(body.flow)):
        service.check_input(flow, body.input)
    timing = Timing.checked(body.cron, body.every, body.timezone)
    schedules.put(
        service.store, service.settings, name, body.flow, body.input, timing, body.overlap, body.paused, caller.name
    )
    return schedules.one(service.views, name)


@router.post("/api/schedules/{name}/pause", responses=refusals(404))
def pause_schedule(service: Served, caller: Operator, name: Name) -> models.Schedule:
    schedules.pause(service.store, name, True, caller.name)
    return schedules.one(service.views, name)


@router.post("/api/schedules/{name}/resume", responses=refusals(404))
def resume_schedule(service: Served, caller: Operator, name: Name) -> models.Schedule:
    schedules.pause(service.store, name, False, caller.name)
    return schedules.one(service.views, name)


@router.post("/api/schedules/{name}/trigger", responses=refusals(404, 409))
def trigger_schedule(service: Served, caller: Operator, name: Name, run_id: str | None = None) -> RunInfo:
    """Start its run now. Give a `run_id`, and the call is safe to repeat."""
    run_id = schedules.triggered_id(name) if run_id is None else run_id
    schedules.trigger(service.store, service.settings, name, run_id, caller.name)
    return service.views.info(run_id)


@router.delete("/api/schedules/{name}", status_code=204, responses=refusals(404))
def delete_schedule(service: Served, caller: Operator, name: Name) -> None:
    """Its runs go on."""
    schedules.delete(service.store, name, caller.name)
