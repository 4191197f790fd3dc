"""Tell from an annotation alone that no value of it could be stored."""

import collections.abc
import dataclasses
import datetime as dt
import enum
import inspect
import types
import typing
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter

from orchestrator.values.classes import class_path, loaded_class
from orchestrator.values.instances import is_named_tuple
from orchestrator.values.packer import SCALARS

_KINDS = (
    *(str, int, bool, list, tuple, set, frozenset, dict, types.NoneType, dt.datetime, dt.time),
    *(kind for kind, _, _ in SCALARS.values()),
)


def never_storable(kind: Any, within: tuple[Any, ...] = ()) -> str | None:
    """The part that is in the way, if there is one. `None` as an alternative, or an empty list, does not count."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if any(kind is outer for outer in within):
        return None
    within = (*within, kind)
    if origin is typing.Annotated:
        return never_storable(arguments[0], within)
    if origin in (typing.Union, types.UnionType):
        reasons = [never_storable(member, within) for member in arguments if member is not types.NoneType]
        return reasons[0] if all(reasons) else None
    if isinstance(kind, typing.NewType):
        return never_storable(kind.__supertype__, within)
    cls = origin or kind
    if not isinstance(cls, type) or cls is Any or cls is type or getattr(cls, "_is_protocol", False):
        return None
    if class_path(cls) == "collections.abc:Callable":
        return None
    if any(issubclass(known, cls) for known in _KINDS if not issubclass(cls, dict)) or issubclass(cls, dict):
        parts = arguments if cls.__module__ in ("builtins", "collections", "collections.abc") else _hints(cls).values()
        return _first(parts, within)
    reason = _of_class(cls, within)
    return reason if reason and all(never_storable(sub, within) for sub in type.__subclasses__(cls)) else None


def _of_class(cls: type, within: tuple[Any, ...]) -> str | None:
    if (
        issubclass(cls, Exception)
        or hasattr(cls, "_is_flow_")
        or (inspect.isabstract(cls) and cls.__module__ != "collections.abc")
    ):
        return None
    if not (issubclass(cls, BaseModel | enum.Enum) or dataclasses.is_dataclass(cls) or is_named_tuple(cls)):
        return f"an instance of {cls.__qualname__}"
    if loaded_class(class_path(cls)) is None:
        return f"an instance of {cls.__qualname__}, a class that is not at the top level of a module"
    if issubclass(cls, BaseModel):
        required = [field for field in cls.__pydantic_fields__.values() if field.is_required()]
        return _first([field.annotation for field in required if not _has_json(field.rebuild_annotation())], within)
    return _first([kind for name, kind in _hints(cls).items() if not _has_default(cls, name)], within)


def _first(kinds: collections.abc.Iterable[Any], within: tuple[Any, ...]) -> str | None:
    return next(filter(None, (never_storable(kind, within) for kind in kinds)), None)


def _hints(cls: type) -> dict[str, Any]:
    try:
        hints = typing.get_type_hints(cls)
    except (NameError, TypeError):
        return {}
    return {name: kind for name, kind in hints.items() if name in getattr(cls, "__required_keys__", hints)}


def _has_default(cls: Any, name: str) -> bool:
    if dataclasses.is_dataclass(cls):
        return not any(field.name == name and field.default is dataclasses.MISSING for field in dataclasses.fields(cls))
    return name not in getattr(cls, "_fields", ()) or name in cls._field_defaults


def _has_json(kind: Any) -> bool:
    try:
        TypeAdapter(kind).json_schema()
    except PydanticUserError:
        return False
    return True
