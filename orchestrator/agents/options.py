"""The options of ADK's agents: how they are read, or what to do in their place."""

import typing
from typing import Any

from pydantic import BaseModel

from orchestrator.authoring.convert import is_model

_SETTINGS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "stop_sequences")},
    **{name: name for name in ("presence_penalty", "frequency_penalty")},
    "max_output_tokens": "max_tokens",
    **{name: f"google_{name}" for name in ("safety_settings", "thinking_config", "labels")},
}
"""From google-genai's names to pydantic-ai's."""
_ELSEWHERE = {
    "system_instruction": "instruction",
    "tools": "tools",
    "response_schema": "output_schema",
    "response_mime_type": "output_schema",
    "http_options": "timeout and retry_config",
}
_REMEDIES = {
    **{f"{when}_agent_callback": f"Put a node {when} the agent" for when in ("before", "after")},
    **{f"{when}_model_callback": "Wrap the model in a pydantic-ai WrapperModel" for when in ("before", "after")},
    **{f"{when}_tool_callback": "Put that code in the tool" for when in ("before", "after")},
    "on_model_error_callback": "Use retry_config, or catch ModelError in a parent",
    "on_tool_error_callback": "Catch the error in the tool, and return it as a value",
    "global_instruction": "Put the text in each agent's instruction",
    "static_instruction": "Put the text in instruction",
    "planner": "Set thinking_config in generate_content_config, or ask for a plan in instruction",
    "code_executor": "Give the agent a tool that runs code in your own sandbox",
}


def refuse_unsupported(fields: dict[str, Any]) -> None:
    for name in fields.keys() & _REMEDIES.keys():
        raise ValueError(f"An Agent does not take {name}. {_REMEDIES[name]}")
    if fields.get("mode") == "chat":
        raise ValueError(
            "mode='chat' is not offered, since no chat history is kept between runs. Use 'single_turn', or 'task' "
            "for an agent that asks a person until it has its output"
        )
    if fields.get("include_contents") == "default":
        raise ValueError(
            "include_contents='default' is not offered: an agent sees its input, and no history. "
            "Remove it, and pass what the model should see as input, or as {placeholders} from state"
        )


def generation_options(given: Any) -> Any:
    """A dict, or google-genai's `GenerateContentConfig`, as plain data."""
    options = given.model_dump(mode="json", exclude_none=True) if isinstance(given, BaseModel) else given
    for name in options.keys() - _SETTINGS.keys() if isinstance(options, dict) else ():
        remedy = (
            f"Use the agent's {_ELSEWHERE[name]}"
            if name in _ELSEWHERE
            else f"It takes {', '.join(_SETTINGS)}. For others, give a pydantic-ai model object with settings="
        )
        raise ValueError(f"generate_content_config does not take {name}. {remedy}")
    return options


def model_settings(options: dict[str, Any] | None) -> dict[str, Any]:
    return {_SETTINGS[name]: value for name, value in (options or {}).items()}


def _field(model: BaseModel, name: str) -> Any:
    return dict(iter(model))[name]


def _get(model: BaseModel, name: str, default: Any = None) -> Any:
    return dict(iter(model)).get(name, default)


def _has(model: BaseModel, name: object) -> bool:
    return isinstance(name, str) and name in dict(iter(model))


def allow_subscripts(kind: Any, seen: set[Any] | None = None) -> None:
    """Code from ADK reads an agent's output as a dict. The output keeps its class, so the class learns to be read so.

    What a class defines for itself, as a member or a field, stays.
    """
    seen = set() if seen is None else seen
    inner = list(typing.get_args(kind))
    if is_model(kind) and kind is not BaseModel and kind not in seen:
        seen.add(kind)
        inner += [field.annotation for field in kind.model_fields.values()]
        if not hasattr(kind, "__getitem__") and not kind.__pydantic_root_model__:
            for name, method in (("__getitem__", _field), ("__contains__", _has), ("get", _get)):
                if not hasattr(kind, name) and name not in kind.model_fields:
                    setattr(kind, name, method)
    for each in inner:
        allow_subscripts(each, seen)
