"""The application, and the server that runs it."""

import contextlib
import socket
import threading
from collections.abc import AsyncIterator, Mapping
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from orchestrator.errors import OrchestratorError
from orchestrator.settings import Settings
from orchestrator.store.connection import Store
from orchestrator.web import api
from orchestrator.web.gate import Gate
from orchestrator.web.pages import (
    audit,
    changes,
    deciding,
    find,
    inbox,
    items,
    limits,
    requests,
    runs,
    schedules,
    sign_in,
    signals,
    start,
)
from orchestrator.web.refusals import refusal
from orchestrator.web.service import Service

_KEEP_UP_SECONDS = 2


def create_app(store: Store, settings: Settings, links: Mapping[str, str] | None = None) -> FastAPI:
    """`links` gives the token behind each code that signs in by `/sign-in?code=`."""
    app = FastAPI(
        title="orchestrator",
        version=version("orchestrator"),
        lifespan=_keeping_up,
        docs_url=None,  # Both viewers load their code from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.links = Service(store, settings), links or {}
    app.state.stopping = lambda: False
    for router in api.ROUTERS:
        app.include_router(router)
    for pages in (
        sign_in,
        inbox,
        requests,
        deciding,
        items,
        runs,
        start,
        signals,
        schedules,
        limits,
        audit,
        find,
        changes,
    ):
        app.include_router(pages.router, include_in_schema=False)
    for kind in (OrchestratorError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refusal)
    app.add_middleware(Gate, service=app.state.service)
    return app


@contextlib.asynccontextmanager
async def _keeping_up(app: FastAPI) -> AsyncIterator[None]:
    """Reads new requests as they open, so that nobody's page has to wait for thousands."""
    service: Service = app.state.service
    stop = threading.Event()

    def keep_up() -> None:
        while not stop.is_set():
            with contextlib.suppress(OrchestratorError):
                service.open_requests.current(service.displays())
            stop.wait(_KEEP_UP_SECONDS)

    threading.Thread(target=keep_up, name="open requests", daemon=True).start()
    yield
    stop.set()


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OrchestratorError(f"Cannot listen on {host}, port {port}: {error}. Choose another with --port.") from None
    # Connections inherit it. asyncio does not set it on a socket made this way, and each reply would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(app, log_level="warning", server_header=False, ws="none", timeout_graceful_shutdown=8)
    instance = uvicorn.Server(config)
    app.state.stopping = lambda: instance.should_exit
    return instance
