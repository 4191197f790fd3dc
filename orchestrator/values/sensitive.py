"""Which fields are sensitive, and which of their values one execution has seen."""

import functools
import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias, TypeVar

import pydantic_core
from pydantic import BaseModel, Field, SecretStr

MASK = "********"
_QUOTED_INPUT = re.compile(r", input_value=.{0,200}?(?=, input_type=)", re.DOTALL)
"""pydantic's errors quote their input with the middle cut out, so the whole value cannot be found there."""
_SHORTEST = 4  # A shorter value would match too much harmless text.
_FEW = 64  # Past this many values only whole strings are matched, to keep a batch linear.

_T = TypeVar("_T")
Sensitive: TypeAlias = Annotated[_T, Field(json_schema_extra={"sensitive": True})]


def is_marked(annotation: Any) -> bool:
    """Whether `Sensitive` stands anywhere in the annotation itself, as opposed to in a model that it names."""
    return "'sensitive': True" in repr(annotation)


@functools.cache
def sensitive_fields(model: type[BaseModel]) -> frozenset[str]:
    """The names and aliases of the fields that are marked sensitive or hold a pydantic secret."""
    return frozenset(
        label
        for name, field in model.model_fields.items()
        if (isinstance(field.json_schema_extra, dict) and field.json_schema_extra.get("sensitive"))
        or is_marked(field.annotation)
        or "SecretStr" in repr(field.annotation)
        for label in (name, field.alias)
        if label
    )


def json_data(value: Any) -> Any:
    """As pydantic writes it, except that a `SecretStr` keeps its text. Raises `ValueError` for what it cannot write."""
    return pydantic_core.to_jsonable_python(_revealed(value), by_alias=True)


def _revealed(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return _revealed(value.model_dump(by_alias=True))
    if isinstance(value, dict):
        return {key: _revealed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_revealed(item) for item in value]
    return value.get_secret_value() if isinstance(value, SecretStr) else value


class Secrets:
    """Follows sensitive values through one execution, so that a copy under another name is masked too."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = frozenset(names)
        self.values: set[str] = set()

    def remember(self, value: Any) -> None:
        if isinstance(value, BaseModel):
            value = value.__dict__
        if isinstance(value, dict | list | tuple | set | frozenset):
            for item in value.values() if isinstance(value, dict) else value:
                self.remember(item)
        elif value is not None and not isinstance(value, bool) and len(text := str(value)) >= _SHORTEST:
            self.values.add(text)

    def taints(self, text: str) -> bool:
        return text in self.values or (len(self.values) <= _FEW and any(value in text for value in self.values))

    def scrub(self, text: str) -> str:
        if self.names or self.values:
            text = _QUOTED_INPUT.sub("", text)
        for value in sorted((value for value in self.values if value in text), key=len, reverse=True):
            text = text.replace(value, MASK)
        return text
