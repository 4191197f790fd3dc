"""A batch's part of the run's page."""

import dataclasses

from fastapi import APIRouter, Response

from orchestrator.client import failed_items
from orchestrator.client.batches import Batch, Item
from orchestrator.client.models import RunSummary
from orchestrator.errors import NotFoundError
from orchestrator.web.pages.posting import Posted, see
from orchestrator.web.parameters import RunId, Served, Submitter
from orchestrator.web.rendering import url
from orchestrator.web.routing import StrictRoute
from orchestrator.web.service import Service
from orchestrator.web.table import heading

router = APIRouter(route_class=StrictRoute)

_PAGE = 50
_MOST_COLUMNS = 12


@dataclasses.dataclass(frozen=True)
class Items:
    batch: Batch
    filters: dict[str, str]
    headings: dict[str, str]
    rows: list[Item]
    first: int
    count: int
    successor: RunSummary | None
    takes_rows: bool
    """The flow's input may be a list, so the failed items may be started again."""
    size: int = _PAGE


def items_of(service: Service, run: RunSummary, outcome: str, search: str, first: int) -> Items | None:
    batch, flow = service.batch(run.id, run.flow), service.flow(run.flow)
    if batch is None:
        return None
    # Those that need a look come first.
    found = batch.matching(outcome, search)
    bad = {total.outcome for total in batch.totals if batch.display._trouble_(total.outcome)}
    found = sorted(found, key=lambda item: item.outcome not in bad) if bad else found
    first = min(first, max(len(found) - 1, 0) // _PAGE * _PAGE)
    names = [name for name in batch.columns if name != batch.field][:_MOST_COLUMNS]
    return Items(
        batch,
        {"outcome": outcome, "search": search},
        {name: heading(name, batch.display) for name in names},
        found[first : first + _PAGE],
        first,
        len(found),
        _successor(service, run) if batch.results and batch.bad["failed"] else None,
        not (flow and flow.input_schema) or flow.input_schema.get("type") == "array",
    )


def _successor(service: Service, run: RunSummary) -> RunSummary | None:
    try:
        return service.views.summary(failed_items.successor_id(run.id, service.views.record(run.id)[0]["nonce"]))
    except NotFoundError:
        return None


@router.post("/runs/{run_id}/retry-items")
def retry_items(service: Served, caller: Submitter, run_id: RunId, _: Posted) -> Response:
    return see(url("runs", failed_items.retry_failed_items(service.store, service.settings, run_id, caller.name)))
