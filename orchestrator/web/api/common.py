"""What the routes for programs share."""

import itertools
import json
from collections.abc import Iterable
from typing import Any, TypeVar

from fastapi import APIRouter, Depends, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from orchestrator.client.models import Page
from orchestrator.web.refusals import Refusal
from orchestrator.web.routing import StrictRoute

T = TypeVar("T")
MEDIA = {"csv": "text/csv", "json": "application/json", "jsonl": "application/x-ndjson"}


class ForPerson(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: str | None = Field(default=None, description="With a delegate token, the person for whom this is done.")
    roles: list[str] | None = Field(default=None, description="That person's. The token must have each.")


class _Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # Escaped, because a flow's text may hold what UTF-8 cannot.
        return json.dumps(content, separators=(",", ":")).encode()


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal} for status in statuses}


def gives(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {} for media_type in media_types}}}


def page(found: list[T], cursor: str | None, limit: int) -> Page[T]:
    """Of a list that is paged by offset. `found` has one item more if there is another page."""
    return Page(items=found[:limit], next=str(int(cursor or 0) + limit) if found[limit:] else None)


def download(name: str, format: str, parts: Iterable[str]) -> Response:
    # Excel needs the mark to read a CSV file as UTF-8.
    marked = itertools.chain(["\ufeff"] if format == "csv" else [], parts)
    headers = {"content-disposition": f'attachment; filename="{name}.{format}"'}
    return StreamingResponse((part.encode("utf-8", "replace") for part in marked), 200, headers, MEDIA[format])


def new_router() -> APIRouter:
    # The gate checks the token. This scheme only tells OpenAPI about it.
    return APIRouter(
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses=refusals(401, 403, 422, 429, 503),
        default_response_class=_Json,
        route_class=StrictRoute,
    )
