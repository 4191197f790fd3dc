"""The story of a label, from the search box."""

import contextlib

from fastapi import APIRouter, Request, Response

from orchestrator.client import search, story
from orchestrator.errors import NotFoundError
from orchestrator.values.labels import parse_labels
from orchestrator.web.pages.posting import see
from orchestrator.web.parameters import Cursor, Labels, Reader, Served
from orchestrator.web.rendering import render, url
from orchestrator.web.routing import StrictRoute

router = APIRouter(route_class=StrictRoute)


@router.get("/find")
def find(service: Served, _: Reader, request: Request, label: Labels, q: str = "", cursor: Cursor = None) -> Response:
    """`q` is as a person typed it: `name=value`, a value alone, or a run's id."""
    views = service.views
    meant = [parse_labels(label)] if label else story.guesses(views, q) if q.strip() else []
    if q.strip() and not meant:
        with contextlib.suppress(NotFoundError):
            return see(url("runs", views.summary(service.typed_run_id(q)).id))
    found = story.story(views, meant[0], cursor) if meant else None
    chapters = story.chapters(found) if found else []
    return render(
        request,
        "find",
        query=q,
        story=found,
        chapters=chapters,
        bad=service.bad_items(run for run, _ in chapters),
        displays=service.displays(),
        others=meant[1:],
        cursor=cursor,
        missing=found.missing if found else search.runs(views, search.RunFilter(), None, 1).missing,
    )
