"""A run's input as arguments, and arguments as the parameters of one worker."""

import dataclasses
import inspect
from typing import Any

from pydantic import ConfigDict, PydanticUserError, ValidationError, create_model
from pydantic_core import InitErrorDetails, PydanticCustomError

from orchestrator.authoring.convert import convert
from orchestrator.authoring.function import Signature
from orchestrator.styles.automa.errors import AutomaRuntimeError, WorkerArgsInjectionError
from orchestrator.styles.automa.graph import NO_DEFAULT, Graph, InOrder, Worker

_P = inspect.Parameter
_POSITIONAL = (_P.POSITIONAL_ONLY, _P.POSITIONAL_OR_KEYWORD)


@dataclasses.dataclass
class Call:
    """The arguments of `arun`."""

    args: list[Any]
    kwargs: dict[str, Any]


def takes(worker: Worker, name: str) -> bool:
    """Whether a keyword of the run reaches this worker."""
    if worker.function is None:
        inner: Graph | None = getattr(worker.nested, "_flow_graph_", None)
        return inner is not None and any(takes(each, name) for each in inner.workers.values())
    return name not in worker.sources and any(
        p.kind is _P.VAR_KEYWORD or (p.name == name and p.kind is not _P.VAR_POSITIONAL) for p in worker.parameters
    )


def unknown_keywords(graph: Graph, names: Any) -> list[Any]:
    workers = graph.workers.values()
    if any(w.is_start and w.function is None and not hasattr(w.nested, "_flow_graph_") for w in workers):
        return [name for name in names if not isinstance(name, str)]  # A flow of another style gets them all.
    return [name for name in names if not isinstance(name, str) or not any(takes(w, name) for w in workers)]


def as_call(graph: Graph, given: Any) -> Call:
    """An object is keywords if workers take all its keys. Any other input is one argument."""
    if isinstance(given, Call):
        return given
    if isinstance(given, dict) and not unknown_keywords(graph, given):
        return Call([], given)
    return Call([] if given is None else [given], {})


def as_input(call: Call) -> Any:
    """The plainest input that `as_call` reads as this call."""
    if not call.args:
        return call.kwargs
    bare = len(call.args) == 1 and not call.kwargs and not isinstance(call.args[0], dict | None)
    return call.args[0] if bare else call


def _hints(worker: Worker) -> dict[str, Any]:
    function = worker.function
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return {}
    return {name: parameter.annotation for name, parameter in Signature.of(function).parameters.items()}


def input_type(graph: Graph) -> Any:
    """What the start workers require, as keywords or, where that is one value, also bare."""
    fields: dict[str, Any] = {}
    for worker in graph.workers.values():
        if worker.is_start:
            hints = _hints(worker)
            fields |= {
                p.name: (hints[p.name] or Any, ... if p.default is p.empty else p.default)
                for p in worker.parameters
                if p.name in hints and p.name not in worker.sources
            }
    required = [kind for kind, default in fields.values() if default is ...]
    if not required or required == [Any]:
        return None
    try:
        keywords = create_model(graph.name, __config__=ConfigDict(extra="allow"), **fields)
    except (PydanticUserError, NameError):
        return None
    return required[0] | keywords if len(required) == 1 else keywords


def dealt(graph: Graph, args: list[Any]) -> list[dict[str, Any]]:
    """The `key` and `args` of each start worker."""
    keys = [key for key, each in graph.workers.items() if each.is_start]
    for given in (each.data for each in args if isinstance(each, InOrder)):
        if not isinstance(given, list | tuple) or len(given) != len(keys):
            raise AutomaRuntimeError(f"InOrder needs a list with one item for each start worker: {', '.join(keys)}.")
    return [
        {"key": key, "args": [each.data[place] if isinstance(each, InOrder) else each for each in args]}
        for place, key in enumerate(keys)
    ]


def _converted(worker: Worker, name: str, kind: Any, value: Any) -> Any:
    try:
        return convert(kind, value)
    except ValidationError as error:
        problems: list[InitErrorDetails] = [
            {
                "type": PydanticCustomError(each["type"], each["msg"]),
                "loc": (f"{name} of the worker {worker.key}", *each["loc"]),
                "input": each["input"],
            }
            for each in error.errors()
        ]
    raise ValidationError.from_exception_data("an annotated parameter", problems)


def bind(worker: Worker, work: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """What comes from other workers wins over the run's keywords, so that no input can stand in for a result."""
    args, named = list(work.get("args", ())), dict(work.get("kwargs", {}))
    parameters, sources, outputs = worker.parameters, worker.sources, work.get("outputs", {})
    values = work.get("inputs", {}) | {name: value for name, value in named.items() if takes(worker, name)}
    unknown = [name for name in named if not takes(worker, name)]
    if unknown and not work.get("unpacked"):
        raise AutomaRuntimeError(f"{worker.key} was given {', '.join(unknown)}, which it does not take.")
    for parameter in parameters:
        if args and parameter.kind in _POSITIONAL and parameter.name not in sources:
            values[parameter.name] = args.pop(0)
    if not any(p.kind is _P.VAR_POSITIONAL for p in parameters):
        if any(extra is not None for extra in args):
            raise AutomaRuntimeError(
                f"{worker.key} was given {len(args)} more than it takes by position. "
                "Add a parameter for each dependency, or choose another args_mapping_rule."
            )
        args = []
    for name, source in sources.items():
        if source.key not in outputs and source.default is NO_DEFAULT:
            raise WorkerArgsInjectionError(
                f"{worker.key} takes From({source.key!r}), which has not run. Depend on it, or give From a default."
            )
        values[name] = outputs.get(source.key, source.default)
    hints = _hints(worker)
    for name in values.keys() & hints.keys():
        if values[name] is not None or name not in sources:
            values[name] = _converted(worker, name, hints[name], values[name])
    for name in values.keys() & {p.name for p in parameters if isinstance(p.default, InOrder)}:
        values[name] = InOrder(values[name])
    leading = []
    for parameter in parameters:
        if parameter.kind in (_P.VAR_POSITIONAL, _P.VAR_KEYWORD):
            continue
        if parameter.name not in values and parameter.default is _P.empty:
            raise AutomaRuntimeError(f"{worker.key} needs {parameter.name!r}, which no worker or input gave it.")
        if parameter.kind in _POSITIONAL:
            leading.append(values.pop(parameter.name, parameter.default))
    return leading + args, values
