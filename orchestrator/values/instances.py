"""What an instance holds besides its fields, and how it is put together again without its constructor.

A constructor would validate or derive a second time, and a record must not choose code to run.
"""

import collections
import copy
import dataclasses
import functools
import operator
import types
import typing
from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import PydanticUndefined

from orchestrator.errors import MissingCodeError
from orchestrator.values.classes import class_path, loaded_class

_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, tuple, int, float, str, bool)}


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and hasattr(cls, "_field_defaults")


def attributes(value: Any, fields: Collection[str]) -> dict[str, Any]:
    """Those that are no fields. What a `cached_property` keeps is worked out again."""
    held = getattr(value, "__dict__", {})
    if hasattr(value, "__slots__") and not isinstance(value, BaseModel):
        state = object.__getstate__(value)
        held = held | state[1] if isinstance(state, tuple) else held
    return {
        name: item
        for name, item in held.items()
        if name not in fields
        and not name.startswith("__")
        and not isinstance(getattr(type(value), name, None), functools.cached_property)
    }


@functools.cache
def has_post_init(model: type[BaseModel]) -> bool:
    """One of its own, and not pydantic's for private attributes."""
    hooks = (vars(cls).get("model_post_init") for cls in model.__mro__)
    return any(hook and not hook.__module__.startswith("pydantic.") for hook in hooks)


def changed_privates(value: BaseModel) -> dict[str, Any]:
    """The private attributes that a new instance would not get by itself."""
    declared = type(value).__private_attributes__
    return {
        name: item
        for name, item in (value.__pydantic_private__ or {}).items()
        if not (name in declared and _is_default(declared[name], item))
    }


def _is_default(declared: Any, value: Any) -> bool:
    if type(value) in (list, dict, set):
        return not value and (declared.default_factory is type(value) or declared.default == value)
    return value is declared.default and isinstance(value, str | int | float | types.NoneType)


def type_arguments(model: type[BaseModel]) -> list[Any] | None:
    """Those of a generic model, if they can all be named."""
    described = [_describe(kind) for kind in model.__pydantic_generic_metadata__["args"]]
    return described if described and all(described) else None


def _describe(kind: Any) -> list[Any] | None:
    if kind is None or kind is types.NoneType or kind is Ellipsis:
        return ["..." if kind is Ellipsis else "none"]
    generic = getattr(kind, "__pydantic_generic_metadata__", {})
    origin = generic.get("origin") or typing.get_origin(kind) or kind
    parts = [_describe(part) for part in generic.get("args") or typing.get_args(kind)]
    if not all(parts):
        return None
    if origin in (typing.Union, types.UnionType):
        return ["union", *parts]
    return [class_path(origin), *parts] if isinstance(origin, type) and _takes(origin, parts) else None


def _takes(cls: type, arguments: list[Any]) -> bool:
    return not arguments or cls in (list, dict, set, frozenset, tuple) or issubclass(cls, BaseModel)


def with_arguments(cls: Any, described: list[Any]) -> Any:
    """Without them if one is not loaded, since they change neither what an instance holds nor what it equals."""
    try:
        return cls[tuple(map(_resolve, described))]
    except (LookupError, TypeError):
        return cls


def _resolve(description: list[Any]) -> Any:
    path, *parts = description
    if path == "union":
        return functools.reduce(operator.or_, map(_resolve, parts))
    if path in ("none", "..."):
        return None if path == "none" else ...
    cls: Any = loaded_class(path)
    if cls is None or not _takes(cls, parts):
        raise LookupError(path)
    return cls[tuple(map(_resolve, parts))] if parts else cls


def build_model(cls: type[BaseModel], content: dict[str, Any], tree: dict[str, Any]) -> BaseModel:
    """A field that the class has gained since gets its default, and one that it has lost is dropped."""
    value, fields = object.__new__(cls), {}
    for name, field in cls.__pydantic_fields__.items():
        if name in content:
            fields[name] = content[name]
        elif not field.is_required():
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    object.__setattr__(value, "__dict__", fields)
    object.__setattr__(value, "__pydantic_fields_set__", content.keys() - tree.get("unset", ()))
    if not issubclass(cls, RootModel):
        extra = None
        if cls.model_config.get("extra") == "allow":
            extra = {name: item for name, item in content.items() if name not in fields} | tree.get("+extra", {})
        object.__setattr__(value, "__pydantic_extra__", extra)
        object.__setattr__(value, "__pydantic_private__", None)
    if "+private" in tree:
        _restore_privates(value, tree)
    elif cls.__pydantic_post_init__:
        value.model_post_init(None)
    return value


def _restore_privates(value: BaseModel, tree: dict[str, Any]) -> None:
    private, behind = tree["+private"], tree.get("+behind")
    if behind:  # `model_post_init` makes them anew, on a copy so that nothing else is applied twice.
        twin = copy.deepcopy(value)
        object.__setattr__(twin, "__pydantic_private__", None)
        twin.model_post_init(None)
        private |= {name: item for name, item in (twin.__pydantic_private__ or {}).items() if name in behind}
        vars(value).update({name: item for name, item in vars(twin).items() if name in behind})
    declared = type(value).__private_attributes__
    for name in declared.keys() - private.keys():
        if factory := declared[name].default_factory:
            takes_data = getattr(declared[name], "default_factory_takes_validated_data", False)
            private[name] = typing.cast(Any, factory)(*[vars(value) | private] if takes_data else [])
        elif declared[name].default is not PydanticUndefined:
            private[name] = copy.deepcopy(declared[name].default)
    if declared or private:
        object.__setattr__(value, "__pydantic_private__", private)
    vars(value).update(tree.get("+attributes", {}))


def build_dataclass(cls: Any, content: dict[str, Any], others: dict[str, Any]) -> Any:
    value = object.__new__(cls)
    for field in dataclasses.fields(cls):
        if field.name in content:
            object.__setattr__(value, field.name, content[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default)
    return _with_attributes(value, others)


def build_named_tuple(cls: Any, content: dict[str, Any], others: dict[str, Any]) -> Any:
    """By name, so that a deploy may put the fields in another order."""
    content = cls._field_defaults | content
    if missing := [name for name in cls._fields if name not in content]:
        raise MissingCodeError(f"A recorded {cls.__qualname__} lacks the field {missing[0]}, which has no default")
    return _with_attributes(tuple.__new__(cls, [content[name] for name in cls._fields]), others)


def _with_attributes(value: Any, others: dict[str, Any]) -> Any:
    for name, item in others.items():
        if isinstance(slot := getattr(type(value), name, None), types.MemberDescriptorType):
            slot.__set__(value, item)
        elif hasattr(value, "__dict__"):
            vars(value)[name] = item
    return value


def dict_details(value: dict[Any, Any]) -> list[str] | None:
    """What `build_dict` needs. None if the class cannot be found, or the instance holds more than its items."""
    if loaded_class(class_path(type(value))) is not type(value) or attributes(value, ()):
        return None
    factory = value.default_factory if isinstance(value, collections.defaultdict) else None
    if factory is None:
        return []
    return next(([name] for name, kind in _FACTORIES.items() if kind is factory), None)


def build_dict(cls: type | None, content: dict[Any, Any], details: list[str]) -> dict[Any, Any]:
    if cls is None or not issubclass(cls, dict):
        return content
    base: Any = next(kind for kind in (collections.OrderedDict, collections.defaultdict, dict) if issubclass(cls, kind))
    value: dict[Any, Any] = base.__new__(cls)
    if base is collections.defaultdict and details:
        vars(base)["default_factory"].__set__(value, _FACTORIES[details[0]])
    for key, item in content.items():
        base.__setitem__(value, key, item)
    return value
