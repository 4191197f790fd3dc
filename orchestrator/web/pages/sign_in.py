"""Signing in and out, and the front page."""

from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from orchestrator.errors import NotAllowedError, NotFoundError, WorkflowDataError
from orchestrator.store import access
from orchestrator.values.names import check_name
from orchestrator.web.gate import COOKIE, address
from orchestrator.web.oidc import Provider, ProviderError
from orchestrator.web.pages.posting import Posted, local, see, text
from orchestrator.web.parameters import Anyone, Served
from orchestrator.web.refusals import status_of
from orchestrator.web.rendering import render
from orchestrator.web.service import Service

router = APIRouter()

_CALLBACK = "/sign-in/callback"
_ATTEMPT_COOKIE = "orchestrator_signing_in"
_ATTEMPT_SECONDS = 600


@router.get("/")
def front(caller: Anyone) -> Response:
    return see("/inbox" if caller.has_inbox else "/runs")


@router.get("/me")
def me(caller: Anyone) -> dict[str, str | None]:
    """A page asks this before it sends a form, so that nothing is lost to a sign-in that has lapsed."""
    return {"name": caller.name, "csrf": caller.csrf}


@router.get("/sign-in")
def sign_in_page(
    service: Served, request: Request, next: str = "/", code: str | None = None, unsent: str = ""
) -> Response:
    if code is not None:
        return _by_token(service, request, request.app.state.links.get(code, ""), next)
    return _page(service, request, 200, next, unsent=bool(unsent))


@router.post("/sign-in")
def sign_in(service: Served, request: Request, form: Posted) -> Response:
    return _by_token(service, request, text(form, "token").strip(), text(form, "next"))


@router.get("/sign-in/sso")
async def to_provider(service: Served, request: Request, next: str = "/") -> Response:
    try:
        there, attempt = await _provider(service).begin(_callback(service, request))
    except ProviderError as error:
        return _page(service, request, 502, next, sso_error=str(error))
    response = RedirectResponse(there, 303)
    held = urlencode(attempt | {"next": local(next) if len(next) < 1000 else "/"})
    _set_cookie(service, request, response, _ATTEMPT_COOKIE, held, _ATTEMPT_SECONDS, _CALLBACK)
    return response


@router.get(_CALLBACK)
async def from_provider(service: Served, request: Request) -> Response:
    attempt = dict(parse_qsl(request.cookies.get(_ATTEMPT_COOKIE, "")))
    next = attempt.get("next", "/")
    try:
        person = await _provider(service).finish(_callback(service, request), attempt, request.query_params)
        check_name(person.name, "The name that the identity provider gave")
    except (NotAllowedError, WorkflowDataError, ProviderError) as error:
        response = _page(service, request, 502 if isinstance(error, ProviderError) else 403, next, sso_error=str(error))
    else:
        cookie = await run_in_threadpool(access.sign_in_as, service.store, person.name, person.roles)
        response = await run_in_threadpool(_let_in, service, request, cookie, next)
    response.delete_cookie(_ATTEMPT_COOKIE, _CALLBACK)
    return response


@router.post("/sign-out")
def sign_out(service: Served, request: Request, _: Posted) -> Response:
    access.sign_out(service.store, request.cookies.get(COOKIE, ""))
    response = see("/sign-in")
    response.delete_cookie(COOKIE)
    return response


def _page(
    service: Service,
    request: Request,
    status: int,
    next: str,
    error: str | None = None,
    sso_error: str | None = None,
    unsent: bool = False,
) -> Response:
    context = {"error": error, "sso_error": sso_error, "unsent": unsent}
    return render(request, "sign_in", status, next=local(next), sso=bool(service.provider), **context)


def _provider(service: Service) -> Provider:
    if service.provider is None:
        raise NotFoundError("Single sign-on is not set up. Sign in with a token.")
    return service.provider


def _callback(service: Service, request: Request) -> str:
    return (service.settings.public_url or str(request.base_url).rstrip("/")) + _CALLBACK


def _by_token(service: Service, request: Request, secret: str, next: str) -> Response:
    try:
        return _let_in(service, request, access.sign_in(service.store, secret, address(request)), next)
    except (access.UnknownTokenError, access.TooManyAttemptsError) as error:
        page = _page(service, request, status_of(error), next, str(error))
        if isinstance(error, access.TooManyAttemptsError):
            page.headers["retry-after"] = str(error.seconds)
        return page


def _let_in(service: Service, request: Request, cookie: str, next: str) -> Response:
    if earlier := request.cookies.get(COOKIE):
        access.sign_out(service.store, earlier)
    response = see(next)
    _set_cookie(service, request, response, COOKIE, cookie, access.SIGN_IN_SECONDS, "/")
    return response


def _set_cookie(
    service: Service, request: Request, response: Response, name: str, value: str, seconds: int, path: str
) -> None:
    secure = request.scope["scheme"] == "https" or service.settings.public_url == f"https://{request.url.netloc}"
    response.set_cookie(name, value, seconds, path=path, httponly=True, samesite="lax", secure=secure)
