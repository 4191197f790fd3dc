"""Requests, and their answers."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import AwareDatetime, Field

from orchestrator.client import models
from orchestrator.client.models import Page
from orchestrator.web.api.common import ForPerson, new_router, refusals
from orchestrator.web.parameters import Anyone, Cursor, Limit, Reviewer, Served
from orchestrator.web.service import RequestFilter

router = new_router()


class Answer(ForPerson):
    value: Any
    opened_at: AwareDatetime | None = Field(
        default=None, description="The request's, as you read it. If it has opened again since, the answer is refused."
    )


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


@router.get("/api/requests/{request_id}", responses=refusals(404))
def get_request(service: Served, caller: Anyone, request_id: str) -> models.Request:
    """Open or settled."""
    return service.request(caller, request_id)


@router.post("/api/requests/{request_id}/answer", responses=refusals(400, 404, 409, 413))
def answer_request(service: Served, caller: Anyone, request_id: str, body: Answer) -> models.Request:
    """The first valid answer wins. Its sender may repeat it."""
    service.answer(caller.acting_for(body.by, body.roles), request_id, body.value, body.opened_at)
    return service.views.request(request_id)
