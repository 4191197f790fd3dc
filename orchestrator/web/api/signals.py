"""Sending signals, and those that no run has taken."""

from typing import Any

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from orchestrator.client import models, signals
from orchestrator.client.models import Page
from orchestrator.web.api.common import new_router, page, refusals
from orchestrator.web.parameters import Cursor, Limit, Operator, Reader, Served, Submitter

router = new_router()


class NewSignal(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    key: str
    value: Any = None
    id: str | None = Field(default=None, description="Give one, and the call is safe to repeat.")


class Stored(BaseModel):
    stored: bool = Field(description="False for a repeat.")


@router.post(
    "/api/signals",
    status_code=201,
    responses={200: {"model": Stored, "description": "A repeat"}} | refusals(400, 413),
)
def send_signal(service: Served, caller: Submitter, body: NewSignal, response: Response) -> Stored:
    """It is kept until a run waits for it. The same `name`, `key` and `id` again do nothing."""
    stored = signals.send(service.store, service.settings, body.name, body.value, body.key, body.id, caller.name)
    response.status_code = 201 if stored else 200
    return Stored(stored=stored)


@router.get("/api/signals")
def list_signals(service: Served, _: Reader, cursor: Cursor = None, limit: Limit = 50) -> Page[models.Signal]:
    """Those that no run has taken, newest first."""
    return page(signals.untaken(service.views, int(cursor or 0), limit + 1), cursor, limit)


@router.delete("/api/signals/{number}", status_code=204, responses=refusals(404))
def drop_signal(service: Served, caller: Operator, number: int) -> None:
    signals.drop(service.store, number, caller.name)
