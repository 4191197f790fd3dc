"""The limits."""

from fastapi import APIRouter, Request, Response

from orchestrator.client import limits
from orchestrator.errors import WorkflowDataError
from orchestrator.web.pages.posting import Posted, see, text
from orchestrator.web.parameters import Operator, Reader, Served
from orchestrator.web.rendering import render, url
from orchestrator.web.routing import StrictRoute

router = APIRouter(route_class=StrictRoute)


@router.get("/limits")
def list_limits(service: Served, _: Reader, request: Request) -> Response:
    return render(request, "limits", limits=limits.all_limits(service.store), refused=None)


@router.post("/limits/{name}")
def change(service: Served, caller: Operator, request: Request, name: str, form: Posted) -> Response:
    action = text(form, "action")
    typed = {field: text(form, field).strip() for field in ("rate", "per", "concurrency")}
    try:
        if action == "reset":
            limits.reset_limit(service.store, name, caller.name)
        elif action in ("pause", "resume"):
            limits.set_limit(service.store, name, paused=action == "pause", by=caller.name)
        else:
            rate, per, concurrency = (_number(field, value) for field, value in typed.items())
            limits.set_limit(service.store, name, rate, per, concurrency, by=caller.name)
    except WorkflowDataError as error:
        refused = {"name": name, "reason": str(error), "typed": typed}
        return render(request, "limits", 422, limits=limits.all_limits(service.store), refused=refused)
    return see(url("limits"))


def _number(field: str, typed: str) -> float | None:
    try:
        return float(typed) if typed else None
    except ValueError:
        raise WorkflowDataError(f"{field} must be a number such as 25 or 0.5, not {typed!r:.40}.") from None
