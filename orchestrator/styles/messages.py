"""Events as messages of the run, and back."""

import json
from typing import TypeVar

from pydantic import BaseModel

from orchestrator.authoring.instance import Instance
from orchestrator.values.codec import Packed, first_form, plain
from orchestrator.values.digest import dumps

E = TypeVar("E", bound=BaseModel)


def as_message(instance: Instance, event: BaseModel) -> str:
    """With its fields as they are, and not as it dumps, since `from_message` reads them."""
    fields = Packed(first_form(instance.pack(event, "A streamed event").text))
    return f"{type(event).__name__} {dumps(plain(fields, instance.secrets.names))}"


def from_message(base: type[E], text: str, module: str) -> E | None:
    """None for any other message of the run. Of two classes with one name, `module`'s wins."""
    name, _, fields = text.partition(" ")
    kinds = [base]
    for kind in kinds:
        kinds += kind.__subclasses__()
    for kind in sorted((kind for kind in kinds if kind.__name__ == name), key=lambda kind: kind.__module__ != module):
        try:
            return kind.model_validate(json.loads(fields), by_name=True)
        except ValueError:
            continue
    return None
