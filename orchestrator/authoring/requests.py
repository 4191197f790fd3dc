"""Turn a `RequestInput` into a stored question, and a stored answer into the value that the node gets."""

import dataclasses
import functools
import json
import operator
import types
import typing
from typing import Any

from pydantic import AfterValidator, BeforeValidator, PlainValidator, ValidationError, WrapValidator

from orchestrator.authoring.convert import adapter, json_schema
from orchestrator.authoring.events import RequestInput
from orchestrator.errors import MissingCodeError, WorkflowDataError
from orchestrator.values.classes import class_path, loaded_class
from orchestrator.values.codec import pack, plain
from orchestrator.values.digest import dumps
from orchestrator.values.schema import check_schema, conform, masked
from orchestrator.values.sensitive import Secrets, json_data

CONFIRMATION = "\0confirm "
"""Begins the name of a request that `require_confirmation` opened."""

_VALIDATORS = (AfterValidator, BeforeValidator, PlainValidator, WrapValidator)


@dataclasses.dataclass(frozen=True)
class Question:
    """`body` is opaque to the store. `shown` is what the audit log keeps of it."""

    name: str
    body: dict[str, Any]
    shown: dict[str, Any]
    roles: list[str]
    timeout: float | None
    default: str | None
    shown_default: str | None
    exclude_starter: bool
    separate: str | None


def question(request: RequestInput, node_name: str, secrets: Secrets) -> Question:
    kind = request.response_schema
    if isinstance(kind, dict):
        check_schema(schema := kind)
    elif (schema := json_schema(kind)) is None and kind not in (None, Any):  # type: ignore[assignment]
        raise WorkflowDataError(f"The response_schema of {node_name} must be a pydantic model, a type or a JSON Schema")
    payload = pack(request.payload, f"The payload of {node_name}'s request", secrets)
    message = secrets.scrub(request.message or "")
    version = None
    if request.policy_version is not None:
        version = str(plain(pack(request.policy_version, f"The policy_version of {node_name}'s request")))
    body = {
        "message": message, "payload": payload.text, "schema": schema, "policy_version": version,
        "type": None if isinstance(kind, dict) else _describe(kind),
    }  # fmt: skip
    default = shown_default = None
    if "default" in request.model_fields_set and request.timeout is not None:
        given = request.default
        given = json_data(given) if hasattr(given, "model_dump") else given
        if given is not None or schema is None or _allows_none(schema):
            given = conform(schema, plain(pack(given, "The default answer")), f"The default of {node_name}'s request")
            default, shown_default = dumps(given), dumps(masked(schema, given))
            if reason := refusal(body, default):
                raise WorkflowDataError(f"The default of {node_name}'s request does not fit its schema: {reason}")
    return Question(
        name=request.interrupt_id,
        body=body,
        shown={"message": message, "payload": plain(payload, secrets.names), "policy_version": version},
        roles=request.roles,
        timeout=request.timeout,
        default=default,
        shown_default=shown_default,
        exclude_starter=request.exclude_starter,
        separate=str(request.separate) if request.separate else None,
    )


def _allows_none(schema: dict[str, Any]) -> bool:
    try:
        conform(schema, None)
    except WorkflowDataError:
        return False
    return True


def _describe(kind: Any) -> Any:
    """Enough to validate an answer in another process. None where the JSON Schema says it all."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        if any(isinstance(extra, _VALIDATORS) for extra in arguments[1:]):
            raise WorkflowDataError("A response_schema's validators must belong to a module-level pydantic model")
        return _describe(arguments[0])
    if origin in (typing.Union, types.UnionType):
        members = [["none"] if member is type(None) else _describe(member) for member in arguments]
        return ["union", *members] if all(members) else None
    if origin in (list, dict, set):
        return [class_path(origin), *map(_describe, arguments)]
    if origin is not None or not isinstance(kind, type) or kind in (Any, types.NoneType):
        return None
    if loaded_class(class_path(kind)) is not None:
        return [class_path(kind)]
    checks = getattr(kind, "__pydantic_decorators__", None)
    if checks and (checks.field_validators or checks.model_validators):
        raise WorkflowDataError(f"Define the response_schema {kind.__name__} at the top level of a module")
    return None


def _resolve(description: Any) -> Any:
    if description is None:
        return Any
    path, *arguments = description
    if path == "union":
        return functools.reduce(operator.or_, map(_resolve, arguments))
    cls: Any = types.NoneType if path == "none" else loaded_class(path)
    if cls is None:
        raise MissingCodeError(f"A request's response_schema is {path}, which is not loaded")
    return cls[tuple(map(_resolve, arguments))] if arguments else cls


def typed_answer(body: dict[str, Any], answer: str) -> Any:
    reader = adapter(_resolve(body["type"]))
    return reader.validate_json(answer) if reader else json.loads(answer)


def refusal(body: dict[str, Any], answer: str) -> str | None:
    """Why the schema's Python validators refuse the answer, if they do."""
    try:
        typed_answer(body, answer)
    except ValidationError as error:
        return "; ".join(f"{'.'.join(map(str, p['loc']))}: {p['msg']}".removeprefix(": ") for p in error.errors())
    except MissingCodeError:
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None
