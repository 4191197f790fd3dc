"""Convert a value to what an annotation or schema asks for."""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from orchestrator.authoring.content import is_content, only_text
from orchestrator.errors import WorkflowDataError
from orchestrator.values.aliases import ModelFields, aliases_of, as_input, input_paths
from orchestrator.values.schema import DECIMAL_TEXT
from orchestrator.values.shown import schema_parts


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
        return _validate(reader, kind, value, type(value) is ModelFields)
    except ValidationError:
        if isinstance(value, str) and is_content(kind):
            return kind(role="user", parts=[{"text": value}])
        if (text := only_text(value)) is not None and kind is not dict and not is_content(kind):
            return convert(kind, text, parse_text=True)
        if parse_text and isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            return reader.validate_json(value, by_name=_aliasing(reader) == "apart" or None)
        if _open_models(value, marked=True) == value:
            raise
    opened = _open_models(_keyed_for(kind, _open_models(value, marked=True)), marked=False)
    return reader.validate_python(opened, by_name=_aliasing(reader) != "crossed" or None)


def _validate(reader: TypeAdapter[Any], kind: Any, value: Any, has_aliases: bool) -> Any:
    """A model that has been a dict has its fields under their names, so names count as well as aliases."""
    aliasing = _aliasing(reader)
    if aliasing is None and not has_aliases:
        return reader.validate_python(value)
    return reader.validate_python(_keyed_for(kind, value), by_name=aliasing == "apart" or None)


@functools.lru_cache(maxsize=4096)
def _aliasing(reader: TypeAdapter[Any]) -> Literal["apart", "crossed"] | None:
    """They are crossed if one field's alias is another's name, so that a key alone does not tell which is meant."""
    parts = list(schema_parts(reader.core_schema))
    if any(isinstance(part.get("cls"), type) and _crosses(part["cls"]) for part in parts):
        return "crossed"
    return "apart" if any("validation_alias" in part for part in parts) else None


def _crosses(cls: Any) -> bool:
    paths = input_paths(cls)
    return any(path[0] != name and path[0] in paths for name in paths for path in paths[name])


def _keyed_for(kind: Any, value: Any) -> Any:
    """The value, with the keys of each dict that stands for a model as that model reads them.

    pydantic's `by_name` does not reach through a model's own `__init__`, nor know another class's aliases.
    """
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        return _keyed_for(arguments[0], value)
    if origin in (typing.Union, types.UnionType):
        members = [member for member in arguments if member is not types.NoneType]
        return _keyed_for(members[0], value) if len(members) == 1 else value
    if is_model(kind) and issubclass(kind, RootModel):
        return _keyed_for(kind.model_fields["root"].annotation, value)
    if isinstance(value, dict) and isinstance(kind, type) and hasattr(kind, "__pydantic_fields__"):
        return _keyed_for_model(kind, value)
    if isinstance(value, dict) and origin in (dict, Mapping) and arguments:
        return {key: _keyed_for(arguments[1], item) for key, item in value.items()}
    if (
        type(value) in (list, tuple)
        and origin in (list, tuple, Sequence)
        and len({*map(id, arguments)} - {id(...)}) == 1
    ):
        return type(value)(_keyed_for(arguments[0], item) for item in value)
    return value


def _keyed_for_model(cls: Any, given: dict[Any, Any]) -> dict[Any, Any]:
    fields, paths, theirs = cls.__pydantic_fields__, input_paths(cls), getattr(given, "aliases", {})
    read = {path[0]: name for name in fields for path in paths.get(name, [(name,)]) if len(path) == 1}
    taken = {path[0] for name in fields for path in paths.get(name, [(name,)])}
    only_names = {name for name in fields.keys() - taken if not any(path[0] in given for path in paths[name])}
    by_name = isinstance(given, ModelFields) or (
        _crosses(cls) and given.keys() == fields.keys() and not given.keys() <= taken
    )
    moved, kept = {}, {}
    for key, item in given.items():
        if key in fields and (by_name or key in only_names):
            moved[key] = _keyed_for(fields[key].annotation, item)
        elif key not in taken and (name := read.get(theirs.get(key, key))) and name not in given:
            moved[name] = _keyed_for(fields[name].annotation, item)
        else:
            kept[key] = _keyed_for(fields[read[key]].annotation, item) if key in read else item
    return kept | as_input(cls, moved)


def makes_up_values(kind: Any) -> bool:
    """Whether converting can give another result each time, through a `default_factory` such as `uuid4`."""
    reader = adapter(kind)
    return reader is not None and _has_factory(reader)


@functools.lru_cache(maxsize=4096)
def _has_factory(reader: TypeAdapter[Any]) -> bool:
    return any(
        part.get("type") == "default" and part.get("default_factory") not in (None, list, dict, set)
        for part in schema_parts(reader.core_schema)
    )


def fields_of(value: Any) -> dict[Any, Any]:
    """Those of a model, a dataclass or a dict. Any other value has none."""
    if isinstance(value, BaseModel):
        return dict(iter(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else {}


def _open_models(value: Any, marked: bool) -> Any:
    """Models and dataclasses as dicts. `marked` ones remember their aliases, and the others are fit for a node."""
    if isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type)):
        value = ModelFields(fields_of(value), aliases_of(type(value)))
    if isinstance(value, ModelFields) and marked:
        return ModelFields({name: _open_models(item, marked) for name, item in value.items()}, value.aliases)
    if isinstance(value, ModelFields) and value.aliases and {*value.aliases.values()} == value.aliases.keys():
        raise WorkflowDataError(
            f"A model whose aliases are each other's names ({', '.join(value.aliases)}) cannot be read as a dict: "
            "its fields would come back swapped. Annotate the parameter with the model."
        )
    if isinstance(value, dict):
        return {key: _open_models(item, marked) for key, item in value.items()}
    return type(value)(_open_models(item, marked) for item in value) if type(value) in (list, tuple) else value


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
