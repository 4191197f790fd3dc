"""A question of a step or worker, as a child that opens one request and gives its answer."""

import json
from typing import Any, ClassVar

from pydantic import BaseModel, ValidationError

from orchestrator.authoring.convert import is_model, json_schema
from orchestrator.authoring.events import RequestInput
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.requests import question
from orchestrator.errors import MissingCodeError
from orchestrator.values.classes import class_path, loaded_class
from orchestrator.values.codec import pack, plain
from orchestrator.values.digest import dumps

_MARK = "\0style "


def make_question(
    instance: Instance, label: dict[str, Any], options: dict[str, Any], fixed: dict[str, Any] | None = None
) -> dict[str, Any]:
    """`options` are those of `RequestInput`. `label` is for the caller. The answer must have what is `fixed`."""
    if "interrupt_id" in options:
        raise TypeError("interrupt_id is not an option here: questions are told apart by what they show.")
    request = RequestInput(**options, interrupt_id=_MARK + dumps(label))
    kind = request.response_schema
    asked = {
        "options": {name: getattr(request, name) for name in sorted(request.model_fields_set - {"response_schema"})}
    }
    schema = kind if isinstance(kind, dict) else json_schema(kind)
    if fixed:
        schema = _with_fixed(schema or {"type": "object", "additionalProperties": True}, fixed)
    # Checked here, so that a bad schema or default fails in the code that wrote it, and a retry can mend that.
    question(
        request.model_copy(update={"response_schema": schema} if fixed else {}), instance.node.name, instance.secrets
    )
    if isinstance(kind, type) and is_model(kind) and loaded_class(class_path(kind)) is kind:
        return asked | {"model": class_path(kind), "schema": schema if fixed else None}
    return asked | {"model": None, "schema": schema}


def _with_fixed(schema: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
    constants = {name: {"const": value, "default": value} for name, value in plain(pack(fixed, "requirements")).items()}
    return schema | {"properties": schema.get("properties", {}) | constants}


def label_of(interrupt_id: str) -> dict[str, Any]:
    """Empty for a request that an ordinary node opened."""
    return json.loads(interrupt_id.removeprefix(_MARK)) if interrupt_id.startswith(_MARK) else {}


class Asking(BaseNode):
    """Named after the step that asks.

    It reruns only where a schema stands in for the model, whose validators the engine then has not run.
    """

    _kind_: ClassVar[str] = "question"

    def _may_be_parent_(self) -> bool:
        return False

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> None:
        asked = arguments["node_input"]
        options, model = asked["options"], asked["model"] and _model(asked["model"])
        name = options["interrupt_id"]
        if name in instance.resume_inputs:
            try:
                instance.set_output(model.model_validate_json(dumps(instance.resume_inputs[name])))
                return
            except ValidationError as error:
                refused = "; ".join(problem["msg"] for problem in error.errors())
                options["message"] = f"{options.get('message', '')} (The last answer was refused: {refused})"
        instance.emit(RequestInput(**options, response_schema=asked["schema"] or model))


def _model(path: str) -> type[BaseModel]:
    found = loaded_class(path)
    if found is None or not issubclass(found, BaseModel):
        raise MissingCodeError(f"A request's response_schema is {path}, which is not loaded")
    return found
