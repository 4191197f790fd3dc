"""Posted forms, with the proof that they come from our own pages."""

import hmac
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from orchestrator.errors import NotAllowedError

_LONGEST_FIELD = 8 * 2**20


async def _posted(request: Request) -> AsyncIterator[FormData]:
    # The sign-in form has no cookie to be tied to, so the browser's own word on the origin has to do.
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise NotAllowedError("This form was sent from another site. Open the page here, and send it again.")
    async with request.form(max_files=1, max_part_size=_LONGEST_FIELD) as form:
        expected = request.state.caller and request.state.caller.csrf
        if expected and not hmac.compare_digest(text(form, "csrf").encode("utf-8", "replace"), expected.encode()):
            raise NotAllowedError("This form belongs to another sign-in. Reload the page, and send it again.")
        yield form


Posted = Annotated[FormData, Depends(_posted)]


def text(form: FormData, name: str) -> str:
    value = form.get(name)
    return value if isinstance(value, str) else ""


def local(path: str) -> str:
    """The path if it stays on this site, else the front page."""
    return path if path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable() else "/"


def see(path: str) -> RedirectResponse:
    return RedirectResponse(local(path), 303)
