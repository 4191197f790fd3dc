"""What an agent and its model calls hand each other. These shapes are stored in runs, so they may only grow."""

from typing import Any, TypedDict


class Exchange(TypedDict):
    """A reply that asked for tools, and their results in the order asked."""

    response: str
    results: list[Any]


class Prompt(TypedDict):
    input: Any
    turns: list[Exchange]


class ToolCall(TypedDict):
    """With a `problem`, the tool does not run and the model is told why."""

    name: str
    input: Any
    problem: str | None


class Reply(TypedDict):
    """Either `calls` or the `output`. `response` is the model's message in pydantic-ai's JSON form."""

    calls: list[ToolCall]
    output: Any
    response: str
