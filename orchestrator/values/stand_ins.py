"""What a restored error holds in place of a client's own objects.

They hold data only. Building a library's object from a record would let the record choose code to run. Stored errors
name these classes by their module: they cannot move.
"""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit


@dataclasses.dataclass(repr=False)
class Details:
    """An object's data, read as attributes or as items."""

    _data: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_data", ()):
            return self._data[name]
        raise AttributeError(f"{name!r} stayed behind where the error was raised. Read it in that node")

    def __getitem__(self, name: str) -> Any:
        return self._data[name]

    def __contains__(self, name: object) -> bool:
        return name in self._data

    def get(self, name: str, default: Any = None) -> Any:
        return self._data.get(name, default)

    def to_dict(self) -> dict[str, Any]:
        return dict(self._data)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._data!r})"


@dataclasses.dataclass(eq=False)
class Headers(Mapping[str, str]):
    pairs: dict[str, str]

    def __getitem__(self, name: str) -> str:
        for key, value in self.pairs.items():
            if key.lower() == name.lower():
                return value
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.pairs)

    def __len__(self) -> int:
        return len(self.pairs)


@dataclasses.dataclass(eq=False)
class Url:
    text: str

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return self.text == str(other)

    def __hash__(self) -> int:
        return hash(self.text)

    def __getattr__(self, name: str) -> Any:
        if name not in ("scheme", "host", "port", "path"):
            raise AttributeError(name)
        return getattr(urlsplit(self.text), "hostname" if name == "host" else name)


@dataclasses.dataclass(repr=False)
class Response(Details):
    @property
    def text(self) -> str:
        content: bytes = self.content
        return content.decode(self.get("encoding") or "utf-8", "replace")

    def json(self, **options: Any) -> Any:
        return json.loads(self.text, **options)

    def __bool__(self) -> bool:
        return bool(self.get("truth", True))  # One of requests is false if its status is an error.

    def __repr__(self) -> str:
        return f"<Response [{self.get('status_code', self.get('status'))}]>"
