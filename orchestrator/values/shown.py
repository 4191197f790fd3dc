"""How a model differs from its fields when it is shown: what it computes, serializes and excludes.

The writer works this out, since the pages and the client have no classes.
"""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import pydantic_core
from pydantic import BaseModel

WHOLE = "\0whole"
"""Stands for a field's name when the model is shown as something else altogether."""


@dataclasses.dataclass
class Shown:
    hidden: list[str] = dataclasses.field(default_factory=list)
    renamed: dict[str, str] = dataclasses.field(default_factory=dict)
    replaced: dict[str, Any] = dataclasses.field(default_factory=dict)
    """JSON data, by the name of a field or a computed field."""


def schema_parts(schema: Any) -> Iterator[dict[str, Any]]:
    """Every dict in one of pydantic's core schemas."""
    parts = [schema]
    while parts:
        part = parts.pop()
        if isinstance(part, dict):
            yield part
            is_schema = isinstance(part.get("type"), str)
            parts += (item for key, item in part.items() if not (is_schema and key in ("metadata", "default")))
        elif isinstance(part, list | tuple):
            parts += part


@functools.cache
def dumps_its_own_way(cls: Any) -> bool:
    """Most classes do not, and cost nothing more to store."""
    if not hasattr(cls, "__pydantic_serializer__"):
        return False
    for part in schema_parts(cls.__pydantic_core_schema__):
        if not isinstance(part.get("type"), str):
            continue
        function = part.get("serialization", {}).get("function")
        if (
            part.get("computed_fields")
            or part.get("serialization_exclude")
            or part.get("serialization_exclude_if")
            or part.get("config", {}).get("serialize_by_alias")
            or (function and not _is_pydantics(function))
        ):
            return True
    return False


def _is_pydantics(function: Any) -> bool:
    return str(getattr(getattr(function, "func", function), "__module__", "")).startswith("pydantic.")


def shown(value: Any, held: dict[str, Any]) -> Shown:
    """As `model_dump(mode="json")` has it. A field that this does not touch keeps the form that it has anywhere."""
    cls, found = type(value), Shown()
    value = copy.copy(value)  # A computed field may be cached, and the node's own instance would go stale.
    decorators = cls.__pydantic_decorators__
    if decorators.model_serializers or getattr(cls, "__pydantic_root_model__", False):
        found.replaced[WHOLE] = _dump(value, None)
        return found
    declared = cls.__pydantic_fields__
    computed = {name: decorator.info for name, decorator in decorators.computed_fields.items()}
    if (cls.model_config if isinstance(value, BaseModel) else cls.__pydantic_config__).get("serialize_by_alias"):
        aliases = {name: field.serialization_alias for name, field in declared.items()}
        aliases |= {name: info.alias for name, info in computed.items()}
        found.renamed = {name: alias for name, alias in aliases.items() if alias and alias != name}
    whole = _dump(value, None)
    for name in (*held, *computed):
        dumped = whole if isinstance(whole, dict) else _dump(value, name)
        key = found.renamed.get(name, name)
        if not isinstance(dumped, dict):
            if name in computed or not _fails_anyway(held[name]):
                found.replaced[name] = dumped
        elif key not in dumped:
            found.hidden.append(name)
        elif name in computed or not _is_usual(held[name], dumped[key]):
            found.replaced[name] = dumped[key]
    return found


def _dump(value: Any, name: str | None) -> Any:
    """The node has had its effect by now, so a fault in how its output is shown must not fail it."""
    try:
        return value.__pydantic_serializer__.to_python(
            value, mode="json", include=None if name is None else {name}, warnings=False
        )
    except Exception as error:
        return f"(cannot be shown: {type(error.__cause__ or error).__name__})"


def _usual(item: Any) -> Any:
    return pydantic_core.to_jsonable_python(item, by_alias=False)


def _is_usual(item: Any, dumped: Any) -> bool:
    with contextlib.suppress(Exception):
        usual = _usual(item)
        return type(usual) is type(dumped) and bool(usual == dumped)
    return False


def _fails_anyway(item: Any) -> bool:
    """As bytes that are no text do, or a nested model, which says so itself."""
    with contextlib.suppress(Exception):
        _usual(item)
        return False
    return True
