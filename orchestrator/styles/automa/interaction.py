"""What passes between an automa and people. Stored runs name `Event` by its module: it cannot move."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from orchestrator.errors import OrchestratorError


class _Value(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Event(_Value):
    """What a worker shows to a person."""

    event_type: str | None = None
    data: Any = None


class ProgressEvent(Event):
    progress: float = Field(ge=0, le=1)


class Feedback(_Value):
    """An answer. `by` names the person, for the audit log."""

    data: Any
    by: str | None = None


class InteractionFeedback(Feedback):
    interaction_id: str


class Interaction(_Value):
    """`interaction_id` is the id of the request, as the inbox and `orchestrator answer` know it."""

    interaction_id: str
    event: Event


class Snapshot(_Value):
    """Names a run. The state stays in Redis, so no copy of a snapshot can take the run back."""

    serialized_bytes: bytes
    serialization_version: str = "1"


class InteractionException(OrchestratorError):
    """The run waits for people. Answer with `arun(feedback_data=...)`, here or after `load_from_snapshot`."""

    def __init__(self, interactions: list[Interaction], snapshot: Snapshot) -> None:
        super().__init__(f"The run waits for an answer to {', '.join(each.interaction_id for each in interactions)}.")
        self.interactions, self.snapshot = interactions, snapshot

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.interactions, self.snapshot)


class FeedbackSender:
    """Given to an event handler. It can be kept, and used later from any thread."""

    def __init__(self, answer: Callable[[Any, str | None], None]) -> None:
        self._answer = answer

    def send(self, feedback: Feedback) -> None:
        """Returns once the answer is stored. One that is invalid, late or second is refused."""
        self._answer(feedback.data, feedback.by)
