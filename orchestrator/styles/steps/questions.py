"""Events as requests and messages, and back."""

import json
from typing import Any

from orchestrator.authoring.instance import Instance
from orchestrator.styles.asking import make_question
from orchestrator.styles.steps.events import Event
from orchestrator.values.codec import Packed, first_form, plain
from orchestrator.values.digest import dumps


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


def as_message(instance: Instance, event: Event) -> str:
    """With its fields as they are, and not as it dumps, since `from_message` reads them."""
    fields = Packed(first_form(instance.pack(event, "A streamed event").text))
    return f"{type(event).__name__} {dumps(plain(fields, instance.secrets.names))}"


def from_message(text: str, module: str) -> Event:
    """Any other message of the run comes as `Event(message=text)`. Of two classes with one name, `module`'s wins."""
    name, _, fields = text.partition(" ")
    kinds = [Event]
    for kind in kinds:
        kinds += kind.__subclasses__()
    for kind in sorted((kind for kind in kinds if kind.__name__ == name), key=lambda kind: kind.__module__ != module):
        try:
            return kind.model_validate(json.loads(fields), by_name=True)
        except ValueError:
            continue
    return Event.model_validate({"message": text})
