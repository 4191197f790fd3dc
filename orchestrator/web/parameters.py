"""What routes are given."""

from typing import Annotated, Any

import pydantic_core
from fastapi import Depends, Path, Query, Request
from pydantic import AfterValidator

from orchestrator.errors import WorkflowDataError
from orchestrator.settings import Settings
from orchestrator.values import strict_json
from orchestrator.web.rendering import from_segment
from orchestrator.web.roles import Caller
from orchestrator.web.service import Service

ENTRY_ID = r"^[1-9][0-9]{0,14}-[0-9]{1,15}$"


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Served = Annotated[Service, Depends(_service)]
Anyone = Annotated[Caller, Depends(_caller)]


def _with_role(*roles: str) -> Any:
    async def check(caller: Anyone) -> Caller:
        caller.require(*roles)
        return caller

    return Depends(check)


async def _with_inbox(caller: Anyone) -> Caller:
    caller.require_inbox()
    return caller


Submitter = Annotated[Caller, _with_role("submit")]
Reader = Annotated[Caller, _with_role("submit", "review", "audit")]
Auditor = Annotated[Caller, _with_role("audit")]
Operator = Annotated[Caller, _with_role("operate")]
Reviewer = Annotated[Caller, Depends(_with_inbox)]

RunId = Annotated[
    str, Path(description="Percent-encoded, slashes too. `.` is `=.`, and `..` is `=..`."), AfterValidator(from_segment)
]
Name = RunId
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,15}$", description="The `next` of the page before.")]
EntryCursor = Annotated[str | None, Query(pattern=ENTRY_ID, description="The id of the last entry that you have.")]
Limit = Annotated[int, Query(ge=1, le=500)]
Moment = Annotated[str | None, Query(description="An ISO 8601 date or time. In UTC, unless it has an offset.")]
Labels = Annotated[
    list[str],
    Query(default_factory=list, description="`name=value`. It may be repeated, and all must match."),
    AfterValidator(lambda given: [label for label in given if label]),
]


def parse_json(text: str | bytes, settings: Settings | None = None) -> Any:
    """Strictly: no NaN or repeated key, no half of a surrogate pair, no nesting without end."""
    try:
        text = text if isinstance(text, str) else text.decode()
        strict_json.check_size(text, "The JSON", settings.max_items if settings else 0)
        pydantic_core.from_json(text)
        return strict_json.loads(text)
    except ValueError as error:
        raise WorkflowDataError(f"That is not valid JSON: {error}.") from None
