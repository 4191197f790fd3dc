"""A model's field of a type that only pydantic knows, such as a URL or a path, as JSON data and back."""

import functools
from typing import Any

from pydantic import BaseModel, TypeAdapter

from orchestrator.values.digest import dumps


@functools.cache
def _adapter(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(model.model_fields[name].rebuild_annotation())


def field_to_json(model: type[BaseModel], name: str, value: Any) -> Any:
    """None unless the field's annotation gives the same value back."""
    try:
        data = _adapter(model, name).dump_python(value, mode="json", by_alias=True, warnings="error")
        return data if field_from_json(model, name, data) == value else None
    except Exception:  # The field's own serializers, validators and `==` run here.
        return None


def field_from_json(model: type[BaseModel], name: str, data: Any) -> Any:
    return _adapter(model, name).validate_json(dumps(data))
