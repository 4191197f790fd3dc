"""The deployment as a whole: its health, metrics and flows."""

from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel

from orchestrator.client import models
from orchestrator.client.models import Page
from orchestrator.metrics import exposition
from orchestrator.store import browsing
from orchestrator.web.api.common import gives, new_router, refusals
from orchestrator.web.parameters import Reader, Served

router = new_router()
open_router = APIRouter()


class Health(BaseModel):
    status: Literal["ok"]


@open_router.get("/healthz", responses=refusals(503))
def health(service: Served) -> Health:
    """Whether this replica can reach Redis."""
    browsing.ping(service.store)
    return Health(status="ok")


@router.get("/metrics", response_class=Response, responses=gives("text/plain"))
def metrics(service: Served) -> Response:
    """Prometheus metrics. Any role."""
    body, media_type = exposition(service.store)
    return Response(body, media_type=media_type)


@router.get("/api/flows")
def list_flows(service: Served, _: Reader) -> Page[models.Flow]:
    """The flows that workers have announced, in one page."""
    return Page(items=service.views.flows(), next=None)
