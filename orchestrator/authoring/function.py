"""A function as a node, and how its parameters are filled."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Coroutine
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, model_validator

from orchestrator.authoring.context import Context
from orchestrator.authoring.convert import convert, is_model
from orchestrator.authoring.definition import require_module_level
from orchestrator.authoring.events import Event, RequestInput
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode, emit_all
from orchestrator.errors import WorkflowDataError
from orchestrator.values.sensitive import is_marked

T = TypeVar("T", covariant=True)
_EMPTY = inspect.Parameter.empty


@dataclasses.dataclass(frozen=True)
class Signature:
    contexts: list[str]
    parameters: dict[str, inspect.Parameter]
    returns: Any

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Signature":
        signature = inspect.signature(function)
        contexts, parameters = [], {}
        for name, parameter in signature.parameters.items():
            kind = _hint(function, parameter.annotation)
            if name == "ctx" or kind is Context or Context in typing.get_args(kind):
                contexts.append(name)
            elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                parameters[name] = parameter.replace(annotation=kind)
        return cls(contexts, parameters, _hint(function, signature.return_annotation))

    @property
    def receiver(self) -> str | None:
        """The parameter that may get the input."""
        return "node_input" if "node_input" in self.parameters else next(iter(self.parameters), None)

    def given_contexts(self, instance: Instance) -> dict[str, Context]:
        return dict.fromkeys(self.contexts, Context(instance)) if self.contexts else {}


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
        result = self.func(**arguments, **self._signature().given_contexts(instance))
        if isinstance(result, Coroutine) or inspect.isasyncgen(result):
            return emit_all(instance, result)
        for item in result if inspect.isgenerator(result) else [result]:
            instance.emit(item)
        return None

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
        functions = (self.func, inspect.unwrap(self.func))
        return self.parallel_worker or any(
            inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in functions
        )

    def _identity_(self) -> str:
        return f"{self.func.__module__}:{self.func.__qualname__}"
