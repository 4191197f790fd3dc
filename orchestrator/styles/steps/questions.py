"""Events as requests, and back."""

from typing import Any

from orchestrator.authoring.instance import Instance
from orchestrator.styles.asking import make_question
from orchestrator.styles.steps.events import Event


def question_for(
    instance: Instance,
    shown: Event | None,
    answer: type[Event],
    options: dict[str, Any],
    fixed: dict[str, Any] | None = None,
) -> dict[str, Any]:
    text = shown and (shown.get("prefix") or shown.get("message"))
    message = text if isinstance(text, str) else f"{instance.node.name} waits for {answer.__name__}"
    options = {"message": message, "payload": shown} | getattr(shown, "request_options", {}) | options
    schema = answer if answer.model_fields else None
    return make_question(instance, {"answer": answer.__name__}, options | {"response_schema": schema}, fixed)


def answer_event(kind: type[Event], value: Any) -> Event:
    return kind.model_validate(value if isinstance(value, dict | kind) else {"response": value})
