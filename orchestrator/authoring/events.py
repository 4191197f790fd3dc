"""What a node may return or yield besides a plain value."""

import datetime as dt
import enum
import uuid
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt, StrictStr, model_validator

from orchestrator.authoring.content import message_text


def _unwrap(route: Any) -> Any:
    return route.value if isinstance(route, enum.Enum) else route


Route: TypeAlias = Annotated[StrictStr | StrictBool | StrictInt, BeforeValidator(_unwrap)]


class Event(BaseModel):
    """An output, a message for the people who watch, writes to state and a route, in any combination."""

    model_config = ConfigDict(extra="forbid")

    output: Any = None
    message: str | None = None
    state: dict[str, Any] | None = None
    route: Route | list[Route] | None = None
    partial: bool | None = None
    """The message is a piece of a longer one."""

    @model_validator(mode="before")
    @classmethod
    def _reads_chat_content(cls, given: Any) -> Any:
        if not isinstance(given, dict) or cls is not Event:
            return given
        fields = {"message" if name == "content" and "message" not in given else name: v for name, v in given.items()}
        if unknown := fields.keys() - cls.__pydantic_fields__.keys():
            raise ValueError(
                f"an Event does not take {', '.join(sorted(unknown))}. "
                "It takes output, message (or content), state, route and partial"
            )
        if fields.get("partial") and any(fields.get(name) is not None for name in ("output", "state", "route")):
            raise ValueError("a partial Event holds only a message. Give the rest in an Event of its own")
        return fields | {"message": message_text(fields["message"])} if "message" in fields else fields


class RequestInput(BaseModel):
    """A question for a person. The node waits for the answer and holds nothing meanwhile."""

    model_config = ConfigDict(extra="forbid")

    interrupt_id: str = Field(default_factory=lambda: str(uuid.uuid4()), min_length=1)
    message: str | None = None
    payload: Any = None
    response_schema: Any = None
    roles: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v or [])] = []
    timeout: Annotated[
        float | None, BeforeValidator(lambda v: v.total_seconds() if isinstance(v, dt.timedelta) else v)
    ] = Field(default=None, gt=0, le=100 * 365 * 86400)
    default: Any = None
    policy_version: str | int | None = None
    exclude_starter: bool = False
    separate: str | bool | None = None

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)

    @model_validator(mode="after")
    def _default_needs_timeout(self) -> "RequestInput":
        if self.default is not None and self.timeout is None:
            raise ValueError("default is the answer when the timeout passes: give a timeout too")
        return self
