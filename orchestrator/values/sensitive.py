"""Which fields are sensitive, and which of their values one execution has seen."""

import contextlib
import datetime as dt
import functools
import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias, TypeVar

import pydantic_core
from pydantic import BaseModel, Field, RootModel, SecretStr

from orchestrator.values.aliases import as_input
from orchestrator.values.digest import too_many_digits

MASK = "********"
_QUOTED_INPUT = re.compile(r", input_value=.{0,200}?(?=, input_type=)", re.DOTALL)
"""pydantic's errors quote their input with the middle cut out, so the whole value cannot be found there."""
_FRACTION = re.compile(r"-?\d+\.\d+")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]")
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
    computed = [name for name, field in model.model_computed_fields.items() if is_marked(field.return_type)]
    return frozenset(computed).union(
        label
        for name, field in model.model_fields.items()
        if (isinstance(field.json_schema_extra, dict) and field.json_schema_extra.get("sensitive"))
        or is_marked(field.annotation)
        or "SecretStr" in repr(field.annotation)
        for label in (name, field.alias)
        if label
    )


def json_data(value: Any) -> Any:
    """JSON data from which a model can be read again, with the text of a `SecretStr`. May raise `ValueError`."""
    return pydantic_core.to_jsonable_python(_revealed(value), by_alias=True)


def _revealed(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return _model_as_input(value)
    if isinstance(value, dict):
        return {key: _revealed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_revealed(item) for item in value]
    if isinstance(value, int) and value.bit_length() > 2000:
        try:
            str(value)
        except ValueError:
            raise ValueError(too_many_digits()) from None
    return value.get_secret_value() if isinstance(value, SecretStr) else value


def _model_as_input(model: BaseModel) -> Any:
    if isinstance(model, RootModel) and _holds_model(model.root):
        return _revealed(model.root)
    if isinstance(model, RootModel) or model.__pydantic_decorators__.model_serializers:
        return _revealed(model.model_dump(by_alias=True))
    dumped = model.model_dump(by_alias=False, round_trip=True)
    fields = {name: item if _holds_model(item) else dumped.get(name, item) for name, item in model}
    return as_input(type(model), _revealed(fields))


def _holds_model(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_model, value.values() if isinstance(value, dict) else value))
    return isinstance(value, BaseModel)


def _spellings(value: Any) -> list[str]:
    """A time or a number is the same one in JSON's spelling, and as another type of number."""
    text = str(value)
    if _FRACTION.fullmatch(text):
        return [text, text.rstrip("0").removesuffix(".")]
    if _TIME.match(text):
        with contextlib.suppress(ValueError):
            moment = dt.datetime.fromisoformat(text)
            return [text, str(moment), moment.isoformat(), moment.isoformat().replace("+00:00", "Z")]
    return [text]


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
        elif value is not None and not isinstance(value, bool):
            with contextlib.suppress(ValueError):  # An integer too long to write, which cannot be stored either.
                self.values.update(text for text in _spellings(value) if len(text) >= _SHORTEST)

    def is_copy(self, value: Any) -> bool:
        """Of a sensitive number, date or id."""
        return not self.values.isdisjoint(_spellings(value))

    def taints(self, text: str) -> bool:
        return text in self.values or (len(self.values) <= _FEW and any(value in text for value in self.values))

    def scrub(self, text: str) -> str:
        if self.names or self.values:
            text = _QUOTED_INPUT.sub("", text)
        for value in sorted((value for value in self.values if value in text), key=len, reverse=True):
            text = text.replace(value, MASK)
        return text
