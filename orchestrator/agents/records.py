"""What an agent and its model calls hand each other. These shapes are stored in runs, so they may only grow."""

from typing import Any, NotRequired, TypedDict


class Exchange(TypedDict):
    """A reply that asked for tools, and their results in the order asked."""

    response: str
    results: list[Any]
    answer: NotRequired[Any]
    """A person's, where the reply was a question."""


class Prompt(TypedDict):
    input: Any
    turns: list[Exchange]


class ToolCall(TypedDict):
    """With a `problem`, the tool does not run and the model is told why."""

    name: str
    input: Any
    problem: str | None
    transfer: NotRequired[bool]
    """The sub-agent that `input` names takes over."""


class Reply(TypedDict):
    """Either `calls` or the `output`. `response` is the model's message in pydantic-ai's JSON form."""

    calls: list[ToolCall]
    output: Any
    response: str
    question: NotRequired[str]
    """In task mode, text for a person, in place of both."""
