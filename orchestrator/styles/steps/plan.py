"""`@step`, and what a class's annotations say about where events go."""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

from orchestrator.authoring.convert import is_model
from orchestrator.authoring.limits import Limit, without_functions
from orchestrator.authoring.retry import RetryConfig
from orchestrator.styles.flow import declared
from orchestrator.styles.steps.errors import WorkflowValidationError
from orchestrator.styles.steps.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent
from orchestrator.styles.steps.resources import Need, needs_of
from orchestrator.styles.steps.retries import PolicyConfig

F = TypeVar("F", bound=Callable[..., Any])
Kinds = tuple[type[Event], ...]
_MARK = "__orchestrator_step__"
_REMEDIES = {
    "skip_graph_checks": "Use Workflow(disable_validation=True).",
    "num_concurrent_runs": "Start the workflow from a node that has a Limit.",
    "workflow_name": "A flow has the name of its class.",
    **dict.fromkeys(("runtime", "serializer", "resource_manager"), "The workers run and store it: remove that."),
}


class _UnknownOption(WorkflowValidationError, TypeError):
    pass


@dataclasses.dataclass(frozen=True)
class Options:
    num_workers: int
    subclasses: bool
    node: dict[str, Any]
    is_method: bool


@overload
def step(function: F, /) -> F: ...
@overload
def step(
    *,
    num_workers: int = 4,
    retry_policy: Any = None,
    accept_event_subclasses: bool = False,
    timeout: float | None = None,
    queue: str | None = None,
    limits: Sequence[Limit] | None = None,
    workflow: type | None = None,
) -> Callable[[F], F]: ...
def step(
    function: Any = None,
    /,
    *,
    num_workers: int = 4,
    retry_policy: Any = None,
    accept_event_subclasses: bool = False,
    timeout: float | None = None,
    queue: str | None = None,
    limits: Sequence[Limit] | None = None,
    workflow: type | None = None,
    **others: Any,
) -> Any:
    """Make a method a step, or a function a step of `workflow`. Each event that it takes runs it, as a task."""
    refuse_options("@step", others)
    if not isinstance(num_workers, int) or num_workers < 1:
        raise WorkflowValidationError(f"num_workers must be a whole number from 1 up, not {num_workers!r}.")
    if callable(getattr(retry_policy, "next", None)):
        retry_policy = PolicyConfig(policy=retry_policy)
    if not isinstance(retry_policy, RetryConfig | None):
        raise WorkflowValidationError(
            "retry_policy takes what retry_policy(...) gives, or an orchestrator.RetryConfig."
        )

    def mark(function: F) -> F:
        signature = inspect.signature(function)
        parameters = [p for p in list(signature.parameters.values())[workflow is None :] if p.name != "ctx"]
        if not parameters or signature.empty in (signature.return_annotation, *(p.annotation for p in parameters)):
            raise WorkflowValidationError(
                f"The step {function.__name__} must annotate the event that it takes and what it returns, "
                "as in `(self, ev: StartEvent) -> StopEvent`. Outside a class, write @step(workflow=TheClass)."
            )
        node: dict[str, Any] = {"retry_config": retry_policy, "timeout": timeout, "queue": queue}
        node |= {"limits": without_functions(limits, f"the step {function.__name__}")} if limits else {}
        setattr(function, _MARK, Options(num_workers, accept_event_subclasses, node, is_method=workflow is None))
        if workflow is not None:
            _add(workflow, function)
        return function

    return mark if function is None else mark(function)


def refuse_options(owner: str, given: dict[str, Any]) -> None:
    for name in given:
        raise _UnknownOption(f"{owner} does not take {name}. {_REMEDIES.get(name, '')}".strip())


def _add(workflow: type, function: Any) -> None:
    if hasattr(workflow, name := function.__name__):
        raise WorkflowValidationError(f"{workflow.__name__} already has a {name}. Rename the step.")
    if "_flow_cached" in vars(workflow):
        raise WorkflowValidationError(f"{workflow.__name__} is in use as a node. Declare its step {name} before that.")
    setattr(workflow, name, function)
    plan_of.cache_clear()


def marked(cls: type) -> dict[str, Options]:
    return {name: vars(f)[_MARK] for name, f in declared(cls).items() if inspect.isfunction(f) and _MARK in vars(f)}


@dataclasses.dataclass(frozen=True)
class Step:
    name: str
    options: Options
    takes: dict[str, Kinds]
    """By parameter."""
    takes_list: bool
    gives: Kinds
    gives_list: Kinds
    context: str | None
    state: Any
    """The model in `Context[Model]`."""
    mentions: frozenset[str]
    """The attribute names in its code."""
    needs: dict[str, Need]

    def slots(self, kind: type) -> list[str]:
        """The parameters that an event of this class can fill."""
        return [
            name
            for name, kinds in self.takes.items()
            if kind in kinds or (self.options.subclasses and issubclass(kind, kinds))
        ]


def _members(annotation: Any) -> tuple[Any, ...]:
    union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return tuple(m for m in (typing.get_args(annotation) if union else (annotation,)) if m is not types.NoneType)


def _events(annotation: Any, where: str) -> tuple[Kinds, Kinds]:
    """The event classes that it names by themselves, and those that it names in a list."""
    single = tuple(m for m in _members(annotation) if typing.get_origin(m) is not list)
    listed = tuple(k for m in _members(annotation) if m not in single for a in typing.get_args(m) for k in _members(a))
    for kind in single + listed:
        if not (isinstance(kind, type) and issubclass(kind, Event)):
            raise WorkflowValidationError(
                f"{where} is annotated with {kind!r}, which is not a subclass of steps.Event."
            )
    return single, listed


def _read(cls: type, name: str, options: Options) -> Step:
    function = getattr(cls, name)
    try:
        hints = typing.get_type_hints(function, localns=declared(cls))
        needs = needs_of(function, declared(cls))
    except NameError as error:
        raise WorkflowValidationError(f"In the annotations of the step {name}, {error}. Import it.") from None
    takes, lists, context, state = {}, False, None, None
    for parameter in list(inspect.signature(function).parameters)[options.is_method :]:
        if parameter in needs:
            continue
        hint = hints.get(parameter)
        if parameter == "ctx" or hasattr(typing.get_origin(hint) or hint, "__orchestrator_context__"):
            context, state = parameter, next(filter(is_model, typing.get_args(hint)), None)
            continue
        single, listed = _events(hint, f"The parameter {parameter} of the step {name}")
        takes[parameter], lists = single + listed, lists or bool(listed)
        if listed and single:
            raise WorkflowValidationError(f"The step {name} must take either a list of events or single ones.")
    if not takes or (lists and len(takes) > 1):
        raise WorkflowValidationError(f"The step {name} must take one event, several events, or one list of events.")
    gives, gives_list = _events(hints["return"], f"The result of the step {name}")
    mentions = frozenset(inspect.unwrap(function).__code__.co_names)
    return Step(name, options, takes, lists, gives + gives_list, gives_list, context, state, mentions, needs)


def _named(kinds: Iterable[Any]) -> str:
    return ", ".join(sorted({kind.__name__ for kind in kinds}))


class Plan:
    def __init__(self, cls: type) -> None:
        self.name = cls.__name__
        self.steps = {name: _read(cls, name, options) for name, options in marked(cls).items()}
        self.taken = list(dict.fromkeys(k for s in self.steps.values() for kinds in s.takes.values() for k in kinds))
        self.given = list(dict.fromkeys(kind for each in self.steps.values() for kind in each.gives))
        self.answers = [kind for kind in self.taken if issubclass(kind, HumanResponseEvent)]
        starts = [kind for kind in self.taken if issubclass(kind, StartEvent)]
        if len(starts) != 1:
            found = f"they take {_named(starts)}" if starts else "none takes one"
            raise WorkflowValidationError(f"The steps of {self.name} must take one kind of StartEvent, but {found}.")
        if not any(issubclass(kind, StopEvent) for kind in self.given):
            raise WorkflowValidationError(f"No step of {self.name} returns a StopEvent, so no run could end.")
        states = {each.state for each in self.steps.values() if each.state}
        if len(states) > 1:
            raise WorkflowValidationError(f"The steps of {self.name} share one store, but type it as {_named(states)}.")
        self.start, self.state = starts[0], next(iter(states), None)

    def consumers(self, kind: type) -> list[Step]:
        return [each for each in self.steps.values() if each.slots(kind)]

    def answer_to(self, kind: type[InputRequiredEvent]) -> type[Event] | None:
        """Never left to the person, who could otherwise answer one question with the event of a later one."""
        if named := kind.request_options.get("response_schema"):
            return named if named in self.answers else None
        return self.answers[0] if len(self.answers) == 1 else None

    def leads(self, kind: type[Event]) -> Iterator[tuple[type[Event], Step]]:
        """The steps that an event of this class runs, at once or by way of a person, and with which event."""
        answer = self.answer_to(kind) if issubclass(kind, InputRequiredEvent) else None
        for arriving in filter(None, (kind, answer)):
            yield from ((arriving, each) for each in self.consumers(arriving))

    def unroutable(self, kind: type[Event]) -> str | None:
        if issubclass(kind, InputRequiredEvent) and self.answer_to(kind) is None:
            if not self.answers:
                return f"no step takes a HumanResponseEvent as the answer to {kind.__name__}"
            return (
                f"{kind.__name__} must say which of {_named(self.answers)} answers it: "
                'give it `request_options = {"response_schema": TheAnswer}`'
            )
        if issubclass(kind, StopEvent) or any(self.leads(kind)):
            return None
        return f"no step takes {kind.__name__}"

    def _reach(self, kinds: Iterable[type[Event]]) -> set[str]:
        reached, ahead = set(), list(kinds)
        while ahead:
            for _, each in self.leads(ahead.pop()):
                if each.name not in reached:
                    reached.add(each.name)
                    ahead += each.gives
        return reached

    def joins(self, source: Step, outer: tuple[str, ...] = ()) -> list[str]:
        """The steps that take a list, and wait for all that comes of one list returned by `source`."""
        found, seen, ahead = [], {source.name, *outer}, list(source.gives_list)
        while ahead:
            for _, each in self.leads(ahead.pop()):
                if each.takes_list and each.name not in found:
                    found.append(each.name)
                elif not each.takes_list and each.name not in seen:
                    seen.add(each.name)
                    ahead += [kind for kind in each.gives if kind not in each.gives_list]
                    inner = self.joins(each, (source.name, *outer)) if each.gives_list else []
                    ahead += [kind for name in inner for kind in self.steps[name].gives]
        return found

    def validate(self) -> None:
        problems = [problem for kind in self.given if (problem := self.unroutable(kind))]
        asked = [self.answer_to(kind) for kind in self.given if issubclass(kind, InputRequiredEvent)]
        arriving = [self.start, *self.given, *filter(None, asked)]
        for each in self.steps.values():
            for kind in (kind for kinds in each.takes.values() for kind in kinds):
                if issubclass(kind, StopEvent):
                    problems.append(f"{each.name} takes a StopEvent, which ends the run")
                elif not any(
                    other is kind or (each.options.subclasses and issubclass(other, kind)) for other in arriving
                ):
                    problems.append(f"no step returns {kind.__name__}, which {each.name} takes")
        if not problems:
            problems = self._dead_ends()
        if problems:
            raise WorkflowValidationError(
                f"{self.name} cannot run: {'; '.join(problems)}. A step's return annotation must name every event "
                "that it returns or sends."
            )

    def _dead_ends(self) -> list[str]:
        stops = {name for name, each in self.steps.items() if any(issubclass(k, StopEvent) for k in each.gives)}
        after = {name: self._reach(each.gives) for name, each in self.steps.items()}
        endless = [name for name in self.steps if name in after[name] and not after[name] & stops]
        unreached = [name for name in self.steps if name not in self._reach([self.start])]
        return [
            *([f"the loop through {', '.join(endless)} never leads to a StopEvent"] if endless else ()),
            *([f"nothing leads from the start to {', '.join(unreached)}"] if unreached else ()),
        ]

    def outline(self) -> dict[str, Any]:
        edges = [("START", each.name, self.start.__name__) for each in self.consumers(self.start)]
        for source in self.steps.values():
            for kind in source.gives:
                if issubclass(kind, StopEvent):
                    edges.append((source.name, "END", kind.__name__))
                for arriving, each in self.leads(kind):
                    label = kind.__name__ if arriving is kind else f"{kind.__name__}, a person, {arriving.__name__}"
                    edges.append((source.name, each.name, label))
        kinds = {name: "join" if s.takes_list or len(s.takes) > 1 else "node" for name, s in self.steps.items()}
        return {
            "nodes": [{"name": n, "kind": kind} for n, kind in ({"START": "start"} | kinds | {"END": "start"}).items()],
            "edges": [{"source": source, "target": target, "label": label} for source, target, label in edges],
        }


plan_of = functools.cache(Plan)
"""Read at first use, when the whole module is there to resolve annotations."""
