"""Templates. The style and the script are part of each page, so nothing needs serving to those not signed in."""

import base64
import hashlib
import json
from importlib import resources
from typing import Any
from urllib.parse import quote, unquote, urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from orchestrator.values.display import UNDECLARED, Display, fields_of
from orchestrator.values.durations import duration


def _assets(*names: str) -> str:
    return "\n".join((resources.files(__package__) / "assets" / name).read_text("utf-8") for name in names)


_STYLE = _assets("style.css", "tables.css")
_SCRIPT = '"use strict";\n' + _assets("sending.js", "inbox.js", "page.js")
_DOTS = (".", "..")
_INITIALS = {"id", "url", "usd", "eur", "gbp", "iban", "vat", "sku"}


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


CONTENT_POLICY = (
    f"default-src 'none'; style-src {_allowed(_STYLE)}; script-src {_allowed(_SCRIPT)}; img-src data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def _segment(text: str) -> str:
    # Browsers and proxies resolve these as folders, also when they are percent-encoded. `quote` never gives a "=".
    return f"={text}" if text in _DOTS else quote(text, safe="", errors="replace")


def from_segment(segment: str) -> str:
    return segment[1:] if segment[:1] == "=" and segment[1:] in _DOTS else unquote(segment)


def url(*segments: str, **query: object) -> str:
    """A path of this service. Empty parameters are left out."""
    path = "/" + "/".join(map(_segment, segments))
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True, errors="replace")
    return f"{path}?{given}" if given else path


def label(name: str) -> str:
    """`order_id` as "Order ID". A key that is no identifier is data, and stays as it is."""
    if not (name.isidentifier() and name.islower() and name.strip("_")):
        return name
    text = " ".join(word.upper() if word in _INITIALS else word for word in name.strip("_").split("_"))
    return text[0].upper() + text[1:]


def _columns(rows: list[Any]) -> list[str]:
    """The keys of a list that reads best as a table; otherwise none."""
    return list(dict.fromkeys(key for row in rows for key in row)) if all(isinstance(r, dict) for r in rows) else []


def with_money(data: Any, display: Display, outer: dict[str, Any] | None = None) -> Any:
    """With each declared amount as people write it: `amount_cents: 1250` becomes `amount: "12.50 USD"`."""
    if not display.money or not isinstance(data, list | dict):
        return data
    if isinstance(data, list):
        return [with_money(item, display, outer) for item in data]
    fields, shown = (outer or {}) | fields_of(data), {}
    for name, value in data.items():
        if amount := display._amount_(fields, name) if name in display.money else None:
            short = name.removesuffix("_cents")
            shown[name if short in data else short] = str(amount)
        else:
            shown[name] = with_money(value, display, fields)
    return shown


def _as_declared(rows: list[dict[str, Any]], display: Display) -> list[dict[str, Any]]:
    """With only the declared columns, if there are any."""
    if not display.columns:
        return with_money(rows, display)  # type: ignore[no-any-return]
    names = (*display.columns, "error")
    picked = ((row, {name: row[name] for name in names if name in row}) for row in rows)
    return [with_money(cells, display, fields_of(row)) for row, cells in picked]


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("orchestrator.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(url=url, undeclared=UNDECLARED, style=Markup(_STYLE), script=Markup(_SCRIPT))
_templates.filters.update(
    label=label,
    duration=lambda span: duration(span.total_seconds()),
    seconds=duration,
    columns=_columns,
    with_money=with_money,
    as_declared=_as_declared,
    number="{:,}".format,
    json=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    pairs=dict.items,  # In a template, `value.items` could be the user's own key of that name.
)


def render(request: Request, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    page = _templates.get_template(f"{template}.html").render(me=request.state.caller, **context)
    return HTMLResponse(page.encode("utf-8", "replace"), status)
