"""The list of runs, one run, and one of its executions."""

import datetime as dt
import itertools
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Query, Request, Response

from orchestrator.batchfiles.results import results_of
from orchestrator.client import actions, search
from orchestrator.client.models import ExecutionInfo, RunSummary, Status
from orchestrator.store import browsing, queries
from orchestrator.store.protocol.statuses import ENDED
from orchestrator.values.digest import digest
from orchestrator.values.display import UNDECLARED
from orchestrator.web import tree
from orchestrator.web.pages.items import items_of
from orchestrator.web.pages.posting import Posted, see, text
from orchestrator.web.parameters import Cursor, EntryCursor, Labels, Operator, Reader, RunId, Served
from orchestrator.web.rendering import render, url
from orchestrator.web.routing import StrictRoute
from orchestrator.web.service import Service

router = APIRouter(route_class=StrictRoute)

_PAGE = 50
_LOG_SCANNED = 1000
_LONGEST_LIVE_VALUE = 200_000
_EXECUTION_STATUSES = get_args(ExecutionInfo.model_fields["status"].annotation)


@router.get("/runs")
def runs(
    service: Served,
    _: Reader,
    request: Request,
    label: Labels,
    status: Status | Literal[""] = "",
    flow: str = "",
    run_id: str = "",
    since: str = "",
    until: str = "",
    cursor: Cursor = None,
) -> Response:
    if run_id.strip():
        return see(url("runs", service.typed_run_id(run_id)))
    page = search.runs(service.views, search.RunFilter.parse(flow, status, label, since, until), cursor, _PAGE)
    return render(
        request,
        "runs",
        page=page,
        bad=service.bad_items(page.items),
        no_workers=not service.views.workers(),
        cursor=cursor,
        filters={"status": status, "flow": flow, "label": label, "since": since, "until": until},
        statuses=get_args(Status),
        flows=[flow.name for flow in service.views.flows()],
    )


@router.get("/runs/{run_id}")
def run(
    service: Served,
    _: Reader,
    request: Request,
    run_id: RunId,
    before: EntryCursor = None,
    outcome: str = "",
    search: str = "",
    first: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    views = service.views
    summary = views.summary(run_id)
    ended = summary.status in ENDED
    items = items_of(service, summary, outcome, search, first)
    root = views.execution(run_id, longest=None if ended and not items else _LONGEST_LIVE_VALUE)
    output = root.output if summary.status == "completed" else None
    record, undoing = views.record(run_id)[0], views.undoing(run_id)
    flow = service.flow(summary.flow)
    messages, earlier = _archived_messages(service, summary) if summary.archived else _messages(service, run_id, before)
    return render(
        request,
        "run",
        run=summary,
        ended=ended,
        root=root,
        items=items,
        results=(items and items.batch.results) or results_of(output, flow.display if flow else UNDECLARED),
        # Sent twice, the form retries once.
        retry_nonce=digest(record["nonce"], record.get("retried", "")),
        error=record.get("error") or (root.error if summary.status == "failed" else None),
        can_retry=views.can_be_retried(run_id),
        can_undo=views.has_steps_to_undo(run_id),
        waits=list(itertools.islice(views.waits(record), 5)),
        all_waits=record.get("waits", 0),
        undo_rows=undoing and tree.rows(views, run_id, undoing),
        no_workers=summary.status == "running" and not views.workers(),
        requests=views.requests(run_id, limit=5).items,
        rows=tree.rows(views, run_id, root),
        graph=not (summary.archived or summary.erased_at)
        and flow
        and flow.outline.get("nodes")
        and tree.graph(views, run_id, flow, root),
        messages=messages,
        before=before,
        earlier=earlier,
    )


def _archived_messages(service: Service, run: RunSummary) -> tuple[list[dict[str, Any]], None]:
    """The latest. The archive keeps neither their times nor who said them."""
    info = service.views.info(run.id)
    kinds = {"warning": info.warnings, "message": info.messages}
    found = [{"kind": kind, "text": text} for kind, texts in kinds.items() for text in reversed(texts[-_PAGE:])]
    left_out = len(info.warnings) + len(info.messages) - len(found)
    note = [{"kind": "message", "text": f"{left_out:,} earlier ones are in the API's `messages` and `warnings`."}]
    return found + (note if left_out else []), None


def _messages(service: Service, run_id: str, before: str | None) -> tuple[list[dict[str, Any]], str | None]:
    """Newest first, and the id from which earlier ones go on."""
    entries = browsing.latest_log(service.store, queries.run_key(run_id), before, _LOG_SCANNED)
    found: list[dict[str, Any]] = []
    for id, entry in entries:
        if entry["kind"] not in ("status", "request"):
            if len(found) == _PAGE:
                return found, before
            found.append(entry | {"at": dt.datetime.fromtimestamp(int(entry["at"]) / 1000, dt.UTC)})
        before = id
    return found, before if len(entries) == _LOG_SCANNED else None


@router.get("/runs/{run_id}/nodes/{execution_id}")
def node(
    service: Served,
    _: Reader,
    request: Request,
    run_id: RunId,
    execution_id: str,
    status: str = "",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    views = service.views
    execution = views.execution(run_id, execution_id, _LONGEST_LIVE_VALUE)
    rows, following = tree.children(views, run_id, execution, status or None, offset, _PAGE)
    return render(
        request,
        "node",
        run=views.summary(run_id),
        node=execution,
        rows=rows,
        status=status,
        statuses=_EXECUTION_STATUSES,
        offset=offset,
        next=following,
    )


@router.post("/runs/{run_id}/cancel")
def cancel(service: Served, caller: Operator, run_id: RunId, posted: Posted) -> Response:
    actions.cancel(service.store, run_id, caller.name, undo="undo" in posted)
    return see(url("runs", run_id))


@router.post("/runs/{run_id}/retry")
def retry(service: Served, caller: Operator, run_id: RunId, form: Posted) -> Response:
    actions.retry(service.store, run_id, caller.name, text(form, "nonce")[:64])
    return see(url("runs", run_id))


@router.post("/runs/{run_id}/pause")
def pause(service: Served, caller: Operator, run_id: RunId, _: Posted) -> Response:
    actions.pause(service.store, run_id, True, caller.name)
    return see(url("runs", run_id))


@router.post("/runs/{run_id}/resume")
def resume(service: Served, caller: Operator, run_id: RunId, _: Posted) -> Response:
    actions.pause(service.store, run_id, False, caller.name)
    return see(url("runs", run_id))
