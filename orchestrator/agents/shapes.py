"""Python values and types in the JSON forms that a model reads and writes."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic_core import from_json, to_jsonable_python

from orchestrator.agents.errors import ModelError
from orchestrator.authoring.content import only_text
from orchestrator.authoring.convert import json_schema


def as_json(value: Any) -> Any:
    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=str)


def as_text(value: Any) -> str:
    """Text, and what JSON writes as text, goes without quotes."""
    data = "" if value is None else only_text(value) or as_json(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


@dataclasses.dataclass(frozen=True)
class Shape:
    """A JSON object, which is all that providers take. A value of any other type is wrapped under `key`."""

    reader: TypeAdapter[Any]
    schema: dict[str, Any]
    key: str | None = None

    @classmethod
    def of(cls, kind: Any, key: str, what: str) -> Self:
        schema = json_schema(kind) or {}
        if "properties" in schema:
            return cls(TypeAdapter(kind), schema)
        return dataclasses.replace(cls.of_fields({key: (kind, ...)}, what), key=key)

    @classmethod
    def of_fields(cls, fields: Mapping[str, tuple[Any, Any]], what: str) -> Self:
        """`fields` holds each name's type and default. Aliases let a name be one that pydantic reserves."""
        aliased: dict[str, Any] = {
            f"field_{number}": (Annotated[kind, Field(alias=name)], default)
            for number, (name, (kind, default)) in enumerate(fields.items())
        }
        try:
            reader = TypeAdapter(create_model("Arguments", __config__=ConfigDict(extra="forbid"), **aliased))
            return cls(reader, reader.json_schema())
        except PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise ModelError(f"{what} cannot be described to a model: {cause}. Use types that JSON can hold.") from None

    def typed(self, text: str) -> Any:
        value = self.reader.validate_json(text)
        return value.field_0 if self.key else value

    def checked(self, text: str) -> Any:
        """Plain data that is known to fit. The node that gets it converts it, as it does any input."""
        self.reader.validate_json(text)
        data = from_json(text)
        return data[self.key] if self.key else data
