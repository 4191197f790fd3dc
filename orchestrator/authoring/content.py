"""Chat content, as flows from ADK use it. google-genai's classes of the same names are read by their shape."""

import dataclasses
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


@dataclasses.dataclass(frozen=True)
class Blob:
    data: bytes
    mime_type: str


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str | None = None
    inline_data: Blob | None = None

    @classmethod
    def from_text(cls, *, text: str) -> Self:
        return cls(text=text)

    @classmethod
    def from_bytes(cls, *, data: bytes, mime_type: str) -> Self:
        return cls(inline_data=Blob(data, mime_type))


class Content(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: str | None = None
    parts: list[Part] = []


def _is(kind: Any, *fields: str) -> bool:
    is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
    is_chat = is_model and any(base.__module__ in (__name__, "google.genai.types") for base in kind.__mro__)
    return is_chat and all(name in kind.model_fields for name in fields)


def is_content(kind: Any) -> bool:
    return _is(kind, "role", "parts")


def only_text(value: Any) -> str | None:
    """The text of a `Content` that holds nothing else."""
    if is_content(type(value)) and all(part.text is not None for part in value.parts or ()):
        return "".join(part.text for part in value.parts or ())
    return None


def message_text(message: Any) -> Any:
    """A message is text, so a part that is none is named in its place. What is no chat content stays as it is."""
    parts = (message.parts or []) if is_content(type(message)) else message if isinstance(message, list) else [message]
    if not all(isinstance(part, str) or _is(type(part), "text", "inline_data") for part in parts):
        return message
    return "".join(part if isinstance(part, str) else _part_text(part) for part in parts)


def _part_text(part: Any) -> str:
    if part.text is not None:
        return str(part.text)
    blob = part.inline_data
    what = f"{blob.mime_type}, {len(blob.data or b''):,} bytes" if blob else ", ".join(sorted(part.model_fields_set))
    return f"[{what}: a message keeps only text, so use ctx.save_artifact]"
