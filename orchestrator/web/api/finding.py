"""Finding runs and executions, and changing all that were found."""

from pydantic import BaseModel, ConfigDict, Field

from orchestrator.client import bulk, models, search, story
from orchestrator.client.models import Listing, Page, RunSummary, Status
from orchestrator.values.labels import parse_labels
from orchestrator.web.api.common import new_router, refusals
from orchestrator.web.parameters import Cursor, Labels, Limit, Moment, Operator, Reader, Served
from orchestrator.web.service import MOST_CHANGED

router = new_router()


class Matches(BaseModel):
    count: int
    run_ids: list[str] = Field(description=f"The oldest {MOST_CHANGED:,}.")


class RunIds(BaseModel):
    model_config = ConfigDict(extra="forbid")

    run_ids: list[str]


@router.get("/api/runs", responses=refusals(413))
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


@router.get("/api/executions", responses=refusals(413))
def find_executions(
    service: Served, _: Reader, label: Labels, cursor: Cursor = None, limit: Limit = 50
) -> Listing[models.FoundExecution]:
    """Those that have every label, newest first."""
    return search.find(service.views, parse_labels(label), cursor, limit)


@router.get("/api/story", responses=refusals(413))
def get_story(service: Served, _: Reader, label: Labels, cursor: Cursor = None, limit: Limit = 50) -> models.Story:
    """The runs and executions that have the labels, and who answered what they asked."""
    return story.story(service.views, parse_labels(label), cursor, limit)


@router.get("/api/many/{change}", responses=refusals(413))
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


@router.post("/api/many/{change}", responses=refusals(400, 413))
def change_runs(service: Served, caller: Operator, change: bulk.Change, body: RunIds) -> Page[models.Outcome]:
    """Retry or cancel each, with a result for each."""
    return Page(items=service.change_each(caller, change, body.run_ids), next=None)
