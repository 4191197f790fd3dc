"""Fill in an instruction's placeholders."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from orchestrator.agents.errors import InstructionError
from orchestrator.agents.shapes import as_text
from orchestrator.authoring.convert import fields_of
from orchestrator.authoring.state import State

_NAME = r"[^\W\d]\w*"
_FIELD = rf"_*[A-Z]\w*(?:\.{_NAME})+"
_PLACEHOLDER = re.compile(
    rf"""
    \{{\{{ [^{{}}]* \}}\}}
    | \{{ (?: (?P<key>(?:app:|user:|temp:)?{_NAME}) | (?P<own>{_FIELD}) ) (?P<optional>\?)? \}}
    | < (?P<other>{_FIELD}) \s+from\s+ (?P<node>{_NAME}) >
    """,
    re.VERBOSE,
)


class _Missing(Exception):
    pass


def fill(
    instruction: str, agent: str, state: State | dict[str, Any], node_input: Any, output_of: Callable[[str], Any]
) -> str:
    """In one pass, so that nothing in a filled-in value is taken for a placeholder."""

    def value(match: re.Match[str]) -> Any:
        if key := match["key"]:
            if key not in state:
                raise _Missing(
                    f"state has no {key!r}. Set it first, write {{{key}?}} if it may be absent, "
                    "or write {Model.field} for a field of the input"
                )
            return state[key]
        if match["own"]:
            return _field(match["own"], node_input, "the input")
        if node := match["node"]:
            if (output := output_of(node)) is None:
                raise _Missing(f"no node named {node} has given an output. Run it before {agent}")
            return _field(match["other"], output, f"the output of {node}")
        return match[0]

    def replacement(match: re.Match[str]) -> str:
        try:
            return as_text(value(match))
        except _Missing as missing:
            if match["optional"]:
                return ""
            raise InstructionError(f"The instruction of {agent} uses {match[0]}, but {missing}.") from None

    return _PLACEHOLDER.sub(replacement, instruction)


def _field(path: str, value: Any, source: str) -> Any:
    model, *names = path.split(".")
    typed = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
    if typed and model not in (cls.__name__ for cls in type(value).__mro__):
        raise _Missing(f"{source} is of type {type(value).__name__}, not {model}")
    for name in names:
        fields = _fields(value)
        if name not in fields:
            raise _Missing(f"{source} has no field {name!r}. It has: {', '.join(map(str, fields)) or 'no fields'}")
        value, source = fields[name], f"{name} in {source}"
    return value


def _fields(value: Any) -> dict[Any, Any]:
    computed = type(value).model_computed_fields if isinstance(value, BaseModel) else {}
    return fields_of(value) | {name: getattr(value, name) for name in computed}
