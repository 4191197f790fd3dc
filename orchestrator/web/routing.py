"""Routes that refuse what they would otherwise ignore or choke on."""

from collections.abc import Callable, Coroutine
from typing import Any, get_origin

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from orchestrator.errors import InvalidAnswerError
from orchestrator.web.parameters import parse_json

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class _ReadRequest(Request):
    value: Any = None

    async def json(self) -> Any:
        return self.value


class StrictRoute(APIRoute):
    """A mistyped filter would give every run, and FastAPI reads a body before any dependency could measure it."""

    def get_route_handler(self) -> Handler:
        handler = super().get_route_handler()
        parameters = self.dependant.query_params
        known = {parameter.alias: get_origin(parameter.field_info.annotation) is list for parameter in parameters}

        async def strictly(request: Request) -> Response:
            # A page that takes no parameter loses nothing by one that a mail program added to its link.
            if known or self.path.startswith("/api/"):
                check_query(request, known)
            if self.body_field:
                request = read = _ReadRequest(request.scope, request.receive)
                if body := await read.body():
                    read.value = await run_in_threadpool(parse_json, body, request.app.state.service.settings)
            return await handler(request)

        return strictly


def check_query(request: Request, known: dict[str, bool]) -> None:
    """`known` says of each parameter whether it may be repeated."""
    for name in request.query_params:
        if name not in known:
            takes = f"It takes {', '.join(known)}" if known else "It takes none"
            raise InvalidAnswerError(f"This address has no parameter {name!r:.60}. {takes}.", {name[:60]: "is unknown"})
        if not known[name] and len(set(request.query_params.getlist(name))) > 1:
            raise InvalidAnswerError(f"The parameter {name} is given twice. Keep one.", {name: "is given twice"})
