"""A function as a node, and how its parameters are filled."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable, Coroutine
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, model_validator

from orchestrator.authoring.context import Context
from orchestrator.authoring.convert import convert, is_model
from orchestrator.authoring.definition import is_async, layers, require_module_level
from orchestrator.authoring.events import Event, RequestInput
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode, emit, emit_all
from orchestrator.errors import WorkflowDataError
from orchestrator.values.sensitive import is_marked

T = TypeVar("T", covariant=True)
_EMPTY = inspect.Parameter.empty


@dataclasses.dataclass(frozen=True)
class Signature:
    contexts: list[str]
    parameters: dict[str, inspect.Parameter]
    returns: Any
    by_position: dict[str, Any]
    """The leading parameters that cannot be passed by name, with their defaults."""
    yields: bool

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Signature":
        signature = inspect.signature(function)
        contexts, parameters = [], {}
        for name, parameter in signature.parameters.items():
            kind = _hint(function, parameter.annotation)
            if (
                name == "ctx"
                or (name == "tool_context" and kind is None)
                or kind is Context
                or Context in typing.get_args(kind)
            ):
                contexts.append(name)
            elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                parameters[name] = parameter.replace(annotation=kind)
        leading = [p for p in signature.parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        by_name = all(map(_takes_names, layers(function)[:-1]))
        by_position = {p.name: p.default for p in leading if p.kind is p.POSITIONAL_ONLY or not by_name}
        yields = any(inspect.isgeneratorfunction(f) or inspect.isasyncgenfunction(f) for f in layers(function))
        return cls(contexts, parameters, _hint(function, signature.return_annotation), by_position, yields)

    @property
    def receiver(self) -> str | None:
        """The parameter that may get the input."""
        return "node_input" if "node_input" in self.parameters else next(iter(self.parameters), None)

    def given_contexts(self, instance: Instance) -> dict[str, Context]:
        return dict.fromkeys(self.contexts, Context(instance)) if self.contexts else {}


@functools.lru_cache(maxsize=10_000)
def _is_plain(function: Callable[..., Any]) -> bool:
    return not is_async(function)


def _takes_names(wrapper: Any) -> bool:
    """Whether a decorator's wrapper passes arguments on by name. `singledispatch` looks at the first by position."""
    if not inspect.isfunction(wrapper):
        return True
    if wrapper.__code__.co_filename == functools.__file__ and hasattr(wrapper, "dispatch"):
        return False
    own, inner = inspect.signature(wrapper, follow_wrapped=False), inspect.signature(wrapper).parameters.values()
    named = [p for p in inner if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    leading = [p for p in named if p.kind is not p.KEYWORD_ONLY]
    return _binds(own, [], named) or not _binds(own, leading, named[len(leading) :])


def _binds(signature: inspect.Signature, leading: list[inspect.Parameter], named: list[inspect.Parameter]) -> bool:
    try:
        signature.bind(*leading, **{parameter.name: parameter for parameter in named})
    except TypeError:
        return False
    return True


def _hint(function: Callable[..., Any], annotation: Any) -> Any:
    """One annotation at a time, so that a name imported only for type checkers does not spoil the others."""
    if annotation is _EMPTY:
        return None
    holder = type("holder", (), {"__annotations__": {"it": annotation}})
    try:
        scope = {"Context": Context} | getattr(inspect.unwrap(function), "__globals__", {})
        return typing.get_type_hints(holder, scope, {}, include_extras=True)["it"]
    except NameError:
        return None


def _emit_result(instance: Instance, result: Any) -> Coroutine[Any, Any, None] | None:
    if inspect.isasyncgen(result):
        return emit_all(instance, result)
    for item in result if inspect.isgenerator(result) else [result]:
        emit(instance, item)
    return None


async def _emit_awaited(instance: Instance, wrapper: Coroutine[Any, Any, Any]) -> None:
    """An async wrapper gives back the generator that it wraps."""
    if rest := _emit_result(instance, await wrapper):
        await rest


class FunctionNode(BaseNode, Generic[T]):
    func: Callable[..., Any]
    name: str = ""
    auth_config: None = None
    parameter_binding: Literal["state", "node_input"] = "state"

    def __init__(self, **fields: Any) -> None:
        require_module_level(function := fields.get("func"))
        super().__init__(**fields | {"name": fields.get("name") or getattr(function, "__name__", "")})

    @model_validator(mode="after")
    def _state_is_declared(self) -> Self:
        self._check_state_schema_(self.state_schema)
        return self

    @model_validator(mode="after")
    def _sensitive_marks_would_work(self) -> Self:
        signature = Signature.of(self.func)
        kinds = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        for name, kind in (kinds | {"its result": signature.returns}).items():
            if is_marked(kind):
                raise ValueError(
                    f"{self.name} marks {name} as Sensitive, which would hide nothing. "
                    "Mark a field of a pydantic model, or pass a SecretStr"
                )
        return self

    def _check_state_schema_(self, schema: type[BaseModel] | None) -> None:
        if schema and self.parameter_binding == "state":
            signature = Signature.of(self.func)
            for name in signature.parameters:
                if name != signature.receiver and name not in schema.model_fields:
                    raise ValueError(
                        f"{self.name} takes {name!r} from state, but {schema.__name__} does not declare it"
                    )

    def _signature(self) -> Signature:
        """Read at first use, when the whole module is there to resolve annotations."""
        memo = self._memo_
        if "signature" not in memo:
            memo["signature"] = Signature.of(self.func)
        return memo["signature"]  # type: ignore[no-any-return]

    def _arguments_(self, instance: Instance) -> dict[str, Any]:
        signature, value = self._signature(), super()._arguments_(instance)["node_input"]
        spread = self.parameter_binding == "node_input"
        source: Any = (convert(dict, value, parse_text=True) if value is not None else {}) if spread else instance.state
        arguments = {}
        for name, parameter in signature.parameters.items():
            receives = not spread and name == signature.receiver
            if name != "node_input" and not (receives and instance.place.input_given) and name in source:
                arguments[name] = instance.argument(name, parameter.annotation, source[name])
            elif name == "node_input" or (receives and (instance.place.input_given or parameter.default is _EMPTY)):
                arguments[name] = instance.argument(
                    name, parameter.annotation, value, parse_text=instance.place.depth <= 1
                )
                if name in instance.secrets.names:
                    instance.secrets.remember(value)
            elif parameter.default is _EMPTY:
                raise WorkflowDataError(
                    f"{self.name} needs {name!r}, which is not in {'its input' if spread else 'state'}. "
                    "Provide it, or give the parameter a default."
                )
        return arguments

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None] | None:
        signature = self._signature()
        named = arguments | signature.given_contexts(instance)
        leading = [named.pop(name, default) for name, default in signature.by_position.items()]
        result = self.func(*leading, **named)
        if isinstance(result, Coroutine):
            return _emit_awaited(instance, result) if signature.yields else emit_all(instance, result)
        return _emit_result(instance, result)

    def _received_(self, instance: Instance, arguments: dict[str, Any]) -> Any:
        receiver = self._signature().receiver if self.parameter_binding == "state" else None
        return arguments.get(receiver or "", instance.place.input)

    def _output_hint_(self) -> T:
        """For type checkers, which learn from it what `ctx.run_node` gives."""
        raise NotImplementedError

    def _input_type_(self) -> Any:
        if self.input_schema or self.parameter_binding != "state":
            return self.input_schema
        signature = Signature.of(self.func)
        return signature.parameters[signature.receiver].annotation if signature.receiver else None

    def _edge_type_(self) -> Any:
        """A parameter of another name may be filled from state."""
        return self._input_type_() if "node_input" in Signature.of(self.func).parameters else self.input_schema

    def _output_type_(self) -> Any:
        returns = (self._memo_.get("signature") or Signature.of(self.func)).returns
        return self.output_schema or (returns if is_model(returns) and returns not in (Event, RequestInput) else None)

    def _may_be_parent_(self) -> bool:
        return self.parallel_worker or not self._is_plain_function_()

    def _is_plain_function_(self) -> bool:
        return _is_plain(self.func)

    def _identity_(self) -> str:
        return f"{self.func.__module__}:{self.func.__qualname__}"
