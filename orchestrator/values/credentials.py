"""Keep a request's credentials out of what is recorded of an error."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, quote, unquote

from orchestrator.values.sensitive import MASK

_NAME = re.compile(r"auth(?!enticate|or$|ors$)|cookie|passw|secret|credential|signature|api.?key|token$", re.I)
_USER = re.compile(r"(?<=://)[^\s/?#]{1,2000}@")
# A client may quote the path alone, and a quotation mark that closes the URL is not part of it.
_QUERY = re.compile(r"""(/[^\s/?"<>]{0,2000}\?)((?:[^\s"'<>]|'(?=[\w%&=]))+)""")
_PARAMETERS = re.compile(r"^([ |]*\[parameters: ).*\]$", re.M)
_SHORTEST = 6  # A shorter value would match too much harmless text.


def is_credential(name: object) -> bool:
    return isinstance(name, str) and _NAME.search(name) is not None


class Credentials:
    """Masks the parts of a text that are credentials by their place, and those that it has been told of."""

    def __init__(self) -> None:
        self._values: set[str] = set()

    def note(self, pairs: Iterable[tuple[object, object]]) -> None:
        """A server or a library may quote a header or a parameter anywhere."""
        for name, value in pairs:
            if is_credential(name):
                text = (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip()
                parts = [text.rpartition(" ")[2], *(pair.partition("=")[2] for pair in text.split(";"))]
                self._values.update(part for part in (text, *parts) if len(part) >= _SHORTEST)

    def note_url(self, url: str) -> None:
        for user in _USER.findall(url):
            password = user[:-1].rpartition(":")[2]
            self.note([("password", password), ("password", unquote(password))])
        query = parse_qsl(url.partition("?")[2])
        pairs = [("token" if name in ("key", "sig") else name, value) for name, value in query]
        self.note([*pairs, *((name, quote(value, errors="replace")) for name, value in pairs)])

    def without_known(self, text: str) -> str:
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, MASK)
        return text

    def scrub(self, text: str) -> str:
        text = _QUERY.sub(rf"\1{MASK}", _USER.sub(f"{MASK}@", text))
        return self.without_known(_PARAMETERS.sub(rf"\1{MASK}]", text))
