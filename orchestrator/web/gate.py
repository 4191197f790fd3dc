"""What every request passes before any route sees it or any of its body is read: identity, then limits."""

import hmac
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.batchfiles import MAX_BYTES
from orchestrator.errors import OrchestratorError
from orchestrator.store import access
from orchestrator.web.refusals import is_page, refusal
from orchestrator.web.rendering import CONTENT_POLICY
from orchestrator.web.roles import Caller
from orchestrator.web.service import Service

COOKIE = "orchestrator_sign_in"

_OPEN = ("/healthz", "/sign-in", "/sign-in/sso", "/sign-in/callback")
_READING = ("GET", "HEAD")
_OPEN_BODY_BYTES = 16 * 2**10
_BODY_BYTES = 2**20
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": CONTENT_POLICY,
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def address(request: Request) -> str:
    return request.client.host if request.client else ""


def identify(service: Service, request: Request) -> Caller | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        token = access.by_secret(service.store, secret.strip(), address(request))
        return Caller(token.name, frozenset(token.roles), delegate=token.delegate)
    # Only the pages' forms carry a proof of origin, so a cookie changes nothing through the API.
    cookie = request.cookies.get(COOKIE) if is_page(request) or request.method in _READING else None
    if cookie and (holder := access.by_cookie(service.store, cookie)):
        return Caller(holder.name, frozenset(holder.roles), hmac.new(cookie.encode(), b"csrf", "sha256").hexdigest())
    return None


class Gate:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        # Routes match the path as it was sent, since a run's id may hold a slash. `RunId` decodes it.
        scope["path"] = scope["raw_path"].decode("latin-1")
        request = Request(scope)
        answer: ASGIApp
        try:
            answer = await self._turn_away(request) or self._app
            receive = _limited(request, receive, self._most_bytes(request))
        except (OrchestratorError, HTTPException) as error:
            answer = refusal(request, error)
        await answer(scope, receive, send_guarded)

    async def _turn_away(self, request: Request) -> Response | None:
        request.state.caller = None
        if request.scope["path"] in _OPEN:
            return None
        request.state.caller = await run_in_threadpool(identify, self._service, request)
        if request.state.caller:
            return None
        if not is_page(request):
            raise HTTPException(401, "Send the header `Authorization: Bearer TOKEN`. See `orchestrator token create`.")
        if request.method not in _READING:
            page = "/" + "".join(request.headers.get("referer", "").split("/", 3)[3:])
            back = "/" if page == "/decide" else page  # It exists only as the reply to a form.
            return RedirectResponse(f"/sign-in?{urlencode({'unsent': 1, 'next': back})}", 303)
        back = f"{request.scope['path']}?{request.url.query}".removesuffix("?")
        return RedirectResponse("/sign-in" if back == "/" else f"/sign-in?{urlencode({'next': back})}", 303)

    def _most_bytes(self, request: Request) -> int:
        caller: Caller | None = request.state.caller
        if caller is None:
            return _OPEN_BODY_BYTES
        large = {"/api/runs": self._service.settings.max_value_bytes, "/start": MAX_BYTES + _BODY_BYTES}
        if request.method == "POST" and request.scope["path"] in large:
            caller.require("submit")
            return large[request.scope["path"]]
        return _BODY_BYTES * (4 if request.scope["path"] == "/decide" else 1)


def _limited(request: Request, receive: Receive, most: int) -> Receive:
    too_large = HTTPException(413, f"The request is larger than the limit of {most:,} bytes. Send less at a time.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    received = 0

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > most:
            raise too_large
        return message

    return counting
