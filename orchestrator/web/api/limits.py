"""The limits."""

from pydantic import BaseModel, ConfigDict, Field

from orchestrator.client import limits, models
from orchestrator.client.models import Page
from orchestrator.web.api.common import new_router, refusals
from orchestrator.web.parameters import Operator, Reader, Served

router = new_router()


class LimitChange(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", strict=True)

    rate: float | None = None
    per: float | None = Field(default=None, description="Seconds.")
    concurrency: int | None = None
    paused: bool | None = None


@router.get("/api/limits")
def list_limits(service: Served, _: Reader) -> Page[models.LimitInfo]:
    """Each with what runs and waits, in one page."""
    return Page(items=limits.all_limits(service.store), next=None)


@router.post("/api/limits/{name}", responses=refusals(400, 404))
def set_limit(service: Served, caller: Operator, name: str, body: LimitChange) -> models.LimitInfo:
    """At once, whatever the code declares, until it is reset."""
    limits.set_limit(service.store, name, **body.model_dump(), by=caller.name)
    return limits.limit(service.store, name)


@router.post("/api/limits/{name}/reset", status_code=204, responses=refusals(404))
def reset_limit(service: Served, caller: Operator, name: str) -> None:
    """Go back to what the code declares. That ends a pause too."""
    limits.reset_limit(service.store, name, caller.name)
