"""Errors as responses: JSON for programs, a page for people."""

import json
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from orchestrator import errors
from orchestrator.store.access import TooManyAttemptsError, UnknownTokenError
from orchestrator.web.rendering import render

_STATUSES = {
    UnknownTokenError: 401,
    errors.NotAllowedError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.LimitError: 413,
    errors.WorkflowDataError: 422,
    TooManyAttemptsError: 429,
}
_TITLES = {403: "Not allowed", 404: "Not found", 409: "Nothing was changed", 413: "Too large", 503: "Out of service"}


class Refusal(BaseModel):
    detail: str = Field(description="The cause and the remedy.")
    problems: dict[str, str] = Field(description="The reason for each field that was refused, by its dotted path.")


def is_page(request: Request) -> bool:
    return request.scope["path"].split("/")[1:2] not in (["api"], ["healthz"], ["metrics"], ["openapi.json"])


def status_of(error: Exception) -> int:
    """What is none of the caller's doing is a fault of Redis."""
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)


def refusal(request: Request, error: Exception) -> Response:
    status, detail, problems, headers = status_of(error), str(error), getattr(error, "problems", {}), dict[str, str]()
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, dict(error.headers or {})
    elif isinstance(error, RequestValidationError):
        # Never the input itself, which may be sensitive.
        problems = {".".join(map(str, p["loc"][1:] or p["loc"])): p["msg"] for p in error.errors()}
        status, detail = 422, "; ".join(f"{path}: {reason}" for path, reason in problems.items())
    elif isinstance(error, TooManyAttemptsError):
        headers["retry-after"] = str(error.seconds)
    elif status == 503 and not request.state.caller:
        detail = "The service cannot use Redis at the moment. Try again soon."  # Its address is not for strangers.
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    response: Response
    if is_page(request):
        response = render(
            request,
            "error",
            status,
            title=_TITLES.get(status, HTTPStatus(status).phrase),
            detail=detail,
            resend=status == 503 and request.method == "POST",
        )
    else:
        response = Response(json.dumps({"detail": detail, "problems": problems}), status, None, "application/json")
    response.headers.update(headers)
    return response
