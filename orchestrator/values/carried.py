"""What an error carries, as values that can be stored.

Objects are told apart by their shape and not by their library: a response has a status and headers, and a request a
method and a URL. Any other object, such as a client or a lock, stays behind.
"""

import contextlib
import dataclasses
import inspect
import io
import re
import sys
import threading
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from orchestrator.values.credentials import Credentials, is_credential
from orchestrator.values.instances import is_named_tuple
from orchestrator.values.sensitive import MASK
from orchestrator.values.stand_ins import Details, Headers, Response, Url

ABSENT: Any = object()
_LONGEST_BODY = 500_000
_BODY_SECONDS = 2.0
_DEEPEST = 30
_OF_A_RESPONSE = (
    "status_code", "status", "reason", "reason_phrase", "ok", "is_success", "is_error", "is_client_error",
    "is_server_error", "is_redirect", "http_version", "encoding", "elapsed", "url", "headers", "request",
)  # fmt: skip
_CONNECTION = re.compile(r"(conn|connection|pool|client|session)$")
_DESCRIPTIONS = ("error", "diag", "detail", "details")
"""Attributes whose object says what went wrong, whatever its class."""


def read(holder: Any, name: str) -> Any:
    try:
        return getattr(holder, name)
    except Exception:
        return ABSENT


def _has(value: Any, *names: str) -> bool:
    """Without asking the object, since a client may answer to any name."""
    held = value.to_dict() if isinstance(value, Details) else ()
    return all(name in held or inspect.getattr_static(value, name, ABSENT) is not ABSENT for name in names)


def _is_response(value: Any) -> bool:
    return _has(value, "headers") and (_has(value, "status_code") or _has(value, "status"))


def _is_request(value: Any) -> bool:
    return _has(value, "method", "url")


def held_by(error: BaseException) -> dict[str, Any]:
    """Its attributes, with those that a class written in C or with `__slots__` keeps outside `__dict__`."""
    slots = {name: read(error, name) for name in _declared(type(error), types.MemberDescriptorType)}
    held = {name: item for name, item in slots.items() if item is not None and item is not ABSENT} | vars(error)
    for name in ("obj",) if isinstance(error, AttributeError) else ("message", "exceptions") if is_group(error) else ():
        held.pop(name, None)
    if "statement" in held and held.get("params") is not None:
        held["params"] = MASK
    return held


def properties_of(value: Any) -> dict[str, Any]:
    names = [name for name in _declared(type(value), property) if name[0] != "_" and not _CONNECTION.search(name)]
    found = {name: read(value, name) for name in names}
    return {name: item for name, item in found.items() if item is not ABSENT}


def _declared(cls: type, kind: type) -> list[str]:
    names = {name for base in cls.__mro__ for name in vars(base) if not name.startswith("__")}
    return sorted(name for name in names if isinstance(inspect.getattr_static(cls, name), kind))


def is_group(error: BaseException) -> bool:
    return isinstance(error, BaseExceptionGroup)


def _related(error: BaseException) -> Iterator[BaseException]:
    ahead, seen = [error], set[int]()
    while ahead and len(seen) < 1000:
        if id(error := ahead.pop()) not in seen:
            seen.add(id(error))
            yield error
            members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
            links = (error.__cause__, error.__context__, *error.args, *vars(error).values(), *members)
            ahead += [link for link in links if isinstance(link, BaseException)]


def _is_of_a_library(cls: type) -> bool:
    for base in cls.__mro__:
        package = base.__module__.partition(".")[0]
        file = getattr(sys.modules.get(package), "__dict__", {}).get("__file__") or ""
        if package not in ("builtins", "orchestrator") and (package in sys.stdlib_module_names or "-packages" in file):
            return True
    return False


class Carried:
    """`nested` turns an error that `error` holds into its record, or into `ABSENT`.

    The text of a library's error, and of one raised because of it, is scrubbed throughout. What the flow's own code
    put into an error is data, and arrives as it is.
    """

    def __init__(self, error: BaseException, nested: Callable[[BaseException], Any]) -> None:
        self.credentials, self._nested = Credentials(), nested
        self._scrubs = False
        for related in _related(error):
            self._scrubs |= _is_of_a_library(type(related))
            for name, item in held_by(related).items():
                self._note(name, item)

    def _note(self, name: str, item: Any) -> None:
        if type(item) is str and "url" in name:
            self.credentials.note_url(item)
        if type(item) in (str, int, bytes, dict, list, types.NoneType):
            return
        request = read(item, "request") if _is_response(item) else item
        if _is_request(request):
            self._scrubs = True
            for url in (read(request, "url"), read(request, "real_url")):
                self.credentials.note_url(str(url))
            self.credentials.note(_pairs(read(request, "headers")))

    def text(self, text: str) -> str:
        return self.credentials.scrub(text) if self._scrubs else text

    def value(self, item: Any, name: object = None, depth: int = 0) -> Any:
        """`item` itself where nothing in it has to change. `name` is what its holder calls it."""
        kind = type(item)
        if item is None or item is ABSENT or kind in (bool, int, float) or depth > _DEEPEST:
            return item if depth <= _DEEPEST else ABSENT
        if self._scrubs and is_credential(name):
            return MASK
        if kind is str:
            return self.text(item)
        if kind is bytes:
            return self.text(item.decode("latin-1")).encode("latin-1")
        if isinstance(item, BaseException):
            return self._nested(item)
        if self._scrubs and isinstance(name, str) and _CONNECTION.search(name):
            return ABSENT
        if self._scrubs and kind is tuple and len(item) == 2 and is_credential(item[0]) and " " not in item[0]:
            return item[0], MASK
        if kind in (list, tuple):
            items = [self.value(part, None, depth + 1) for part in item]
            return kind(None if part is ABSENT else part for part in items)
        if kind is dict and name != "headers":
            return self._fields(item, depth)
        return item if isinstance(item, Details | Url | type) else self._object(item, name, depth)

    def _fields(self, fields: Mapping[Any, Any], depth: int) -> dict[Any, Any]:
        found = {name: self.value(item, name, depth + 1) for name, item in fields.items()}
        return {name: item for name, item in found.items() if item is not ABSENT}

    def _object(self, item: Any, name: object, depth: int) -> Any:
        if name in ("headers", "hdrs") and _has(item, "items"):
            pairs = {key: MASK if is_credential(key) else self.value(part) for key, part in _pairs(item)}
            return pairs if type(item) is dict else Headers(pairs)
        fields = _fields_of(item)
        if fields is not None and not _is_of_a_library(type(item)) and not self._scrubs:
            return item
        if _is_response(item):
            return self._response(item, depth)
        if _is_request(item):
            parts = {part: read(item, part) for part in ("method", "url", "real_url")}
            return Details(self._fields(parts, depth))
        if _has(item, "scheme", "host", "path"):
            return Url(self.credentials.scrub(str(item)))
        if fields is not None:
            kept = self._fields(fields, depth)
            same = kept.keys() == fields.keys() and all(kept[k] is v or kept[k] == v for k, v in fields.items())
            return item if same else Details(kept)
        if isinstance(item, Mapping):
            kept = self._fields(item, depth)
            return item if isinstance(item, dict) and kept == item else kept
        if name in _DESCRIPTIONS and type(item).__module__ not in sys.stdlib_module_names:
            return self._description(item, depth)
        return item

    def _description(self, item: Any, depth: int) -> Any:
        if _has(item, "to_dict"):
            with contextlib.suppress(Exception):
                return _as_details(self._fields(item.to_dict(), depth))
        names = [name for name in dir(item) if name[0] != "_"]
        fields = {name: part for name in names if type(part := read(item, name)) in (str, int, bool, types.NoneType)}
        return Details(self._fields(fields, depth)) if fields and not _has(item, "_name_") else item

    def _response(self, response: Any, depth: int) -> Response:
        data = self._fields({name: read(response, name) for name in _OF_A_RESPONSE}, depth)
        # Only what has been read already. Asking for more could wait on the network for ever.
        for name in ("_content", "_body"):
            if isinstance(body := getattr(response, "__dict__", {}).get(name), bytes) and len(body) <= _LONGEST_BODY:
                data["content"] = self._body(body)
        return Response(data | {"truth": bool(response)})

    def _body(self, body: bytes) -> bytes:
        return self.credentials.without_known(body.decode("latin-1")).encode("latin-1", "replace")

    def unread_body(self, error: BaseException) -> bytes | None:
        """urllib's error is its own response, with the body still on the wire."""
        file = vars(error).get("fp")
        if isinstance(file, io.BytesIO):
            return self._body(file.getvalue()) if not file.closed else None
        if not isinstance(file, io.BufferedIOBase):
            return None
        found: list[bytes] = []

        def take() -> None:
            with contextlib.suppress(Exception):
                found.append(file.read(_LONGEST_BODY + 1))

        reader = threading.Thread(target=take, daemon=True)
        reader.start()
        reader.join(_BODY_SECONDS)
        if not found or not isinstance(found[0], bytes) or len(found[0]) > _LONGEST_BODY:
            return None
        give_body(error, found[0])
        return self._body(found[0])


def give_body(error: BaseException, body: bytes | None) -> None:
    """Without a body, reading fails: an empty one would be taken for the server's."""
    file = io.BytesIO(body or b"")
    if body is None:
        file.close()
    vars(error).update(fp=file, file=file, read=file.read)


def _pairs(headers: Any) -> list[tuple[str, Any]]:
    with contextlib.suppress(Exception):
        return [(str(name), value) for name, value in headers.items()]
    return []


def _fields_of(item: Any) -> dict[str, Any] | None:
    if isinstance(item, BaseModel):
        return dict(iter(item))
    if dataclasses.is_dataclass(item):
        return {field.name: read(item, field.name) for field in dataclasses.fields(item)}
    return dict(zip(item._fields, item, strict=True)) if is_named_tuple(type(item)) else None


def _as_details(data: Any) -> Any:
    return Details({name: _as_details(item) for name, item in data.items()}) if type(data) is dict else data
