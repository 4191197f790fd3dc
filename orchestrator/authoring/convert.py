"""Convert a value to what an annotation or schema asks for."""

import dataclasses
import functools
import inspect
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from orchestrator.values.schema import DECIMAL_TEXT


@functools.lru_cache(maxsize=4096)
def _adapter(identity: int, kind: Any) -> TypeAdapter[Any] | None:
    """`identity` keeps apart unions that differ only in order, which compare equal."""
    try:
        return TypeAdapter(kind)
    except PydanticUserError:  # An annotation that pydantic cannot read is not checked.
        return None


def adapter(kind: Any) -> TypeAdapter[Any] | None:
    if kind is None or kind is Any or kind is inspect.Parameter.empty:
        return None
    return _adapter(id(kind), kind) if _hashable(kind) else _adapter.__wrapped__(0, kind)


def _hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def convert(kind: Any, value: Any, parse_text: bool = False) -> Any:
    """In pydantic's lax mode, with a model standing for its dict. With `parse_text`, text may be JSON."""
    reader = adapter(kind)
    if reader is None:
        return value
    try:
        return reader.validate_python(value)
    except ValidationError:
        if parse_text and isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            return reader.validate_json(value)
        opened = _open_models(value)
        if opened == value:
            raise
    return reader.validate_python(opened, by_name=True)


def makes_up_values(kind: Any) -> bool:
    """Whether converting can give another result each time, through a `default_factory` such as `uuid4`."""
    reader = adapter(kind)
    return reader is not None and _has_factory(reader)


@functools.lru_cache(maxsize=4096)
def _has_factory(reader: TypeAdapter[Any]) -> bool:
    parts: list[Any] = [reader.core_schema]
    while parts:
        part = parts.pop()
        if isinstance(part, dict):
            if part.get("type") == "default" and part.get("default_factory") not in (None, list, dict, set):
                return True
            parts += (value for key, value in part.items() if key != "metadata")
        elif isinstance(part, list | tuple):
            parts += part
    return False


def fields_of(value: Any) -> dict[Any, Any]:
    """Those of a model, a dataclass or a dict. Any other value has none."""
    if isinstance(value, BaseModel):
        return dict(iter(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else {}


def _open_models(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return {name: _open_models(item) for name, item in value}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _open_models(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: _open_models(item) for key, item in value.items()}
    return type(value)(map(_open_models, value)) if type(value) in (list, tuple) else value


class _SchemaWriter(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """The pattern marks the text form as a number, to which the limits apply too.

        `multipleOf` is left to the worker: in floats, 0.07 is no multiple of 0.01.
        """
        written = super().decimal_schema(schema)
        for form in written.get("anyOf", [written]):
            form.pop("multipleOf", None)
            if form.get("type") == "string":
                form["pattern"] = DECIMAL_TEXT
        return written


def json_schema(kind: Any) -> dict[str, Any] | None:
    try:
        reader = adapter(kind)
        return reader and reader.json_schema(schema_generator=_SchemaWriter)
    except PydanticUserError:
        return None


def is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)
