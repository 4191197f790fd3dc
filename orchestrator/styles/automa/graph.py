"""`@worker`, and the graph that workers make."""

import ast
import dataclasses
import enum
import graphlib
import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar, Unpack

from orchestrator.authoring.limits import Limit, without_functions
from orchestrator.authoring.retry import RetryConfig
from orchestrator.styles.automa.errors import AutomaDeclarationError, WorkerArgsInjectionError
from orchestrator.styles.flow import declared

F = TypeVar("F", bound=Callable[..., Any])
NO_DEFAULT: Any = object()
_MARK = "__orchestrator_worker__"
AUTOMA = "the automa"
"""The key of a `Source` that no worker can have."""


class ArgsMappingRule(enum.Enum):
    """How a worker gets the results of its dependencies."""

    AS_IS = "as_is"
    """By position, in the order of `dependencies`."""
    UNPACK = "unpack"
    """Its one dependency's list as positions, or its dict as keywords."""
    MERGE = "merge"
    """As one list."""
    SUPPRESSED = "suppressed"
    """Not at all."""


class ResultDispatchingRule(enum.Enum):
    """What the workers that depend on this one get."""

    AS_IS = "as_is"
    IN_ORDER = "in_order"
    """One item of its list each, in the order in which they are declared."""


@dataclasses.dataclass(frozen=True)
class Source:
    key: str
    default: Any


def From(key: str, default: Any = NO_DEFAULT) -> Any:
    """As a parameter's default: the latest output of the worker `key`."""
    return Source(key, default)


def System(key: str) -> Any:
    """As a parameter's default: "automa" gives the automa. "runtime_context" gives what `get_local_space` takes."""
    if key not in ("automa", "runtime_context"):
        raise AutomaDeclarationError(f"System takes 'automa' or 'runtime_context', not {key!r}.")
    return Source(AUTOMA if key == "automa" else "", None)


@dataclasses.dataclass
class InOrder:
    """A positional argument of a run, whose items go to the start workers, one each.

    As a parameter's default, it wraps what the parameter is given. Stored runs name this class by its module.
    """

    data: Any = None


class Options(TypedDict, total=False):
    dependencies: Sequence[str]
    is_start: bool
    is_output: bool
    args_mapping_rule: ArgsMappingRule
    result_dispatching_rule: ResultDispatchingRule
    retry_config: RetryConfig | None
    timeout: float | None
    queue: str | None
    limits: Sequence[Limit] | None


@dataclasses.dataclass(frozen=True)
class Worker:
    key: str
    function: Callable[..., Any] | None = None
    """Takes the automa first, if `is_method`."""
    is_method: bool = False
    nested: Any = None
    """Instead of a function: another automa, flow or node."""
    dependencies: Sequence[str] = ()
    is_start: bool = False
    is_output: bool = False
    args_mapping_rule: ArgsMappingRule = ArgsMappingRule.AS_IS
    result_dispatching_rule: ResultDispatchingRule = ResultDispatchingRule.AS_IS
    retry_config: RetryConfig | None = None
    timeout: float | None = None
    queue: str | None = None
    limits: Sequence[Limit] | None = None

    def __post_init__(self) -> None:
        key, needs = self.key, self.dependencies
        without_functions(self.limits, f"the worker {key}")
        if not isinstance(key, str) or not key.isidentifier():
            raise AutomaDeclarationError(f"The worker key {key!r} must be a Python identifier, such as 'check_order'.")
        if isinstance(needs, str) or not all(isinstance(n, str) for n in needs) or len(set(needs)) < len(needs):
            raise AutomaDeclarationError(f"The dependencies of {key} must be a list of worker keys, each named once.")
        if not isinstance(self.args_mapping_rule, ArgsMappingRule):
            raise AutomaDeclarationError(f"The args_mapping_rule of {key} must be an ArgsMappingRule.")
        if not isinstance(self.result_dispatching_rule, ResultDispatchingRule):
            raise AutomaDeclarationError(f"The result_dispatching_rule of {key} must be a ResultDispatchingRule.")
        if self.args_mapping_rule is ArgsMappingRule.UNPACK and len(needs) != 1:
            raise AutomaDeclarationError(f"{key} uses UNPACK, so it must have exactly one dependency.")

    @property
    def node_options(self) -> dict[str, Any]:
        given = {"retry_config": self.retry_config, "timeout": self.timeout, "queue": self.queue, "limits": self.limits}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[self.is_method :] if self.function else []

    @property
    def sources(self) -> dict[str, Source]:
        return {p.name: p.default for p in self.parameters if isinstance(p.default, Source)}


def checked(options: Options) -> Options:
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise AutomaDeclarationError(f"A worker does not take {', '.join(sorted(unknown))}. It takes: {known}.")
    return options


def worker(*misplaced: Any, key: str | None = None, **options: Unpack[Options]) -> Callable[[F], F]:
    """Make a method a worker, known by `key` or else by its name. Each call of it is a task of its own."""
    if misplaced:
        raise AutomaDeclarationError("Write @worker(...) with brackets and keywords, as in @worker(is_start=True).")

    def mark(function: F) -> F:
        setattr(function, _MARK, Worker(key or function.__name__, function, True, **checked(options)))
        return function

    return mark


class Graph:
    def __init__(self, cls: type) -> None:
        self.name = cls.__name__
        self.workers: dict[str, Worker] = {}
        for member in declared(cls).values():
            if inspect.isfunction(member) and _MARK in vars(member):  # It may be under further decorators.
                self.add(dataclasses.replace(vars(member)[_MARK], function=member))
        self.refuse_cycles()

    def add(self, added: Worker) -> None:
        if self.workers.setdefault(added.key, added) is not added:
            raise AutomaDeclarationError(f"{self.name} has two workers with the key {added.key!r}. Rename one.")

    def successors(self, key: str) -> list[Worker]:
        return [each for each in self.workers.values() if key in each.dependencies]

    def refuse_cycles(self) -> None:
        try:
            graphlib.TopologicalSorter({key: each.dependencies for key, each in self.workers.items()}).prepare()
        except graphlib.CycleError as error:
            raise AutomaDeclarationError(
                f"The dependencies of {self.name} go round: {' -> '.join(error.args[1])}. Write a loop with ferry_to."
            ) from None

    def validate(self) -> None:
        self.refuse_cycles()
        if not any(each.is_start for each in self.workers.values()):
            raise AutomaDeclarationError(f"{self.name} has no start. Mark a worker with is_start=True.")
        for key, each in self.workers.items():
            for needed in each.dependencies:
                if needed not in self.workers:
                    raise AutomaDeclarationError(f"{key} depends on {self.unknown(needed)}")
            for source in each.sources.values():
                if source.key not in self.workers and source.default is NO_DEFAULT:
                    raise WorkerArgsInjectionError(f"{key} takes From {self.unknown(source.key)}")

    def unknown(self, key: object) -> str:
        return f"{key!r}, which is not a worker of {self.name}. Its workers are: {', '.join(self.workers)}."

    def outline(self) -> dict[str, Any]:
        edges: list[tuple[str, str, str | None]] = [
            ("START", key, None) for key, each in self.workers.items() if each.is_start
        ]
        for key, each in self.workers.items():
            edges += [(needed, key, None) for needed in each.dependencies if needed in self.workers]
            edges += [(key, target, "ferry_to") for target in _jumps(each.function) if target in self.workers]
        kinds = {
            key: "workflow" if each.function is None else "join" if len(each.dependencies) > 1 else "node"
            for key, each in self.workers.items()
        }
        return {
            "nodes": [{"name": name, "kind": kind} for name, kind in ({"START": "start"} | kinds).items()],
            "edges": [{"source": source, "target": target, "label": label} for source, target, label in edges],
        }


def _jumps(function: Callable[..., Any] | None) -> list[str]:
    """The keys that its own source passes to `ferry_to` as literal text. For drawing only."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function))) if function else ast.Pass()
    except (OSError, TypeError, SyntaxError):
        return []
    calls = (n for n in ast.walk(tree) if isinstance(n, ast.Call) and getattr(n.func, "attr", "") == "ferry_to")
    keys = (n for call in calls for first in call.args[:1] for n in ast.walk(first) if isinstance(n, ast.Constant))
    return list(dict.fromkeys(key.value for key in keys if isinstance(key.value, str)))
