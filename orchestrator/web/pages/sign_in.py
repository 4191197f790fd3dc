"""Signing in and out, and the front page."""

from fastapi import APIRouter, Request, Response

from orchestrator.store import access
from orchestrator.web.gate import COOKIE, address
from orchestrator.web.pages.posting import Posted, local, see, text
from orchestrator.web.parameters import Anyone, Served
from orchestrator.web.refusals import status_of
from orchestrator.web.rendering import render
from orchestrator.web.service import Service

router = APIRouter()


@router.get("/")
def front(caller: Anyone) -> Response:
    return see("/inbox" if caller.has_inbox else "/runs")


@router.get("/sign-in")
def sign_in_page(service: Served, request: Request, next: str = "/", code: str | None = None) -> Response:
    if code is not None:
        return _sign_in(service, request, request.app.state.links.get(code, ""), next)
    return render(request, "sign_in", next=local(next), error=None)


@router.post("/sign-in")
def sign_in(service: Served, request: Request, form: Posted) -> Response:
    return _sign_in(service, request, text(form, "token").strip(), text(form, "next"))


def _sign_in(service: Service, request: Request, secret: str, next: str) -> Response:
    try:
        cookie = access.sign_in(service.store, secret, address(request))
    except (access.UnknownTokenError, access.TooManyAttemptsError) as error:
        page = render(request, "sign_in", status_of(error), next=local(next), error=str(error))
        if isinstance(error, access.TooManyAttemptsError):
            page.headers["retry-after"] = str(error.seconds)
        return page
    if earlier := request.cookies.get(COOKIE):
        access.sign_out(service.store, earlier)
    response = see(next)
    secure = request.scope["scheme"] == "https"
    response.set_cookie(COOKIE, cookie, access.SIGN_IN_SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/sign-out")
def sign_out(service: Served, request: Request, _: Posted) -> Response:
    access.sign_out(service.store, request.cookies.get(COOKIE, ""))
    response = see("/sign-in")
    response.delete_cookie(COOKIE)
    return response
