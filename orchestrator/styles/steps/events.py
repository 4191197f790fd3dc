"""Events. Stored runs name these classes by their module: they cannot move."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, model_validator


class Event(BaseModel):
    """A pydantic model that also takes fields it does not declare, and can be read like a dict."""

    model_config = ConfigDict(extra="allow")

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def to_dict(self) -> dict[str, Any]:
        return dict(iter(self))

    def get(self, key: str, default: Any = None) -> Any:
        return self.to_dict().get(key, default)

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, value)

    def __contains__(self, key: str) -> bool:
        return key in self.to_dict()


class StartEvent(Event):
    """Holds the run's input."""


class StopEvent(Event):
    """Ends the run. A plain one gives its `result`, and a subclass is the output itself."""

    result: Any = None

    def __init__(self, result: Any = None, **fields: Any) -> None:
        super().__init__(**fields if result is None else fields | {"result": result})


class InputRequiredEvent(Event):
    """Opens a request. Its `prefix` or `message` is the question, and the whole event is the payload."""

    request_options: ClassVar[dict[str, Any]] = {}
    """Options of `RequestInput`, such as `roles`. `response_schema` names the event that the answer becomes."""

    @model_validator(mode="after")
    def _options_are_on_the_class(self) -> Self:
        if "request_options" in (self.model_extra or ()):
            raise ValueError("request_options is no field: set it in the body of a subclass of InputRequiredEvent")
        return self


class HumanResponseEvent(Event):
    """An answer. One that is not an object arrives as `response`, unless the subclass declares fields."""


# Only a handler's stream has these, just before it raises. None is a StopEvent, which would pass for a result.


class WorkflowTimedOutEvent(Event):
    timeout: float
    active_steps: list[str]


class WorkflowFailedEvent(Event):
    step_name: str
    exception: Any


class WorkflowCancelledEvent(Event):
    pass
