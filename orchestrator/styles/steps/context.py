"""`ctx`, inside a step."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from orchestrator.authoring.context import NO_INPUT
from orchestrator.replay.awaiting import must_await
from orchestrator.styles.flow import Flow
from orchestrator.styles.invocation import Invocation
from orchestrator.styles.messages import as_message
from orchestrator.styles.steps.errors import WorkflowRuntimeError
from orchestrator.styles.steps.events import Event, InputRequiredEvent
from orchestrator.styles.steps.handler import RunContext
from orchestrator.styles.steps.plan import Plan
from orchestrator.styles.steps.questions import answer_event, question_for
from orchestrator.styles.steps.store import Store
from orchestrator.values.codec import fingerprint, pack, unpack

if TYPE_CHECKING:
    from typing_extensions import TypeVar as _TypeVar

    S = _TypeVar("S", default=Any)
else:
    S = TypeVar("S")
E = TypeVar("E", bound=Event)


class Context(Generic[S]):
    """Given to a step that asks for it. `Context[Model]` types the store."""

    __orchestrator_context__ = True

    def __init__(self, invocation: Invocation, plan: Plan | None = None) -> None:
        if plan is None:
            raise WorkflowRuntimeError("Each run makes its own Context. Pass what a run needs to run(), as fields.")
        self._invocation, self._plan = invocation, plan
        self._announced: Event | None = None
        self.store: Store[S] = Store(invocation, plan.state)

    @staticmethod
    def from_dict(workflow: Flow, data: dict[str, Any]) -> RunContext:
        """Find the run that `handler.ctx.to_dict()` named, for `workflow.run(ctx=...)`."""
        return RunContext._restore_(type(workflow), data)

    @property
    def flow_run_id(self) -> str:
        """The id of the whole run, as clients, commands and pages know it."""
        return self._invocation.instance.place.run

    @property
    def idempotency_key(self) -> str:
        """Unique to this step and event. The same on every attempt, after a crash and after an answer."""
        return str(self._invocation.memo["key"])

    def send_event(self, event: Event, step: str | None = None) -> None:
        """To every step that takes it, or to the one named. It leaves when this step ends or asks a person."""
        self._invocation.send(
            self._routed_(event, step), f"The {type(event).__name__} that {self._invocation.name} sent"
        )

    def collect_events(
        self, event: Event, expected: Sequence[type[Event]], buffer_id: str | None = None
    ) -> list[Any] | None:
        """None until one event has come for each class in `expected`, and then those events in that order."""
        invocation = self._invocation
        if "collect_events" not in invocation.work.get("locks", ()):
            invocation.pause(lock="collect_events")
        if (
            name := invocation.numbered("collect")
        ) not in invocation.memo:  # After an answer, the event is not counted again.
            buffers, key = invocation.shared["collected"].setdefault(invocation.name, {}), buffer_id or ""
            held = [*buffers.get(key, ()), *([event] if type(event) in expected else ())]
            by_kind = _places(held)
            taken = [by_kind[kind].pop() for kind in expected if by_kind.get(kind)]
            full = len(taken) == len(expected)
            invocation.memo[name] = unpack(pack([held[n] for n in taken], "The collected events")) if full else None
            buffers[key] = [held[n] for n in sorted(set(range(len(held))) - set(taken))] if full else held
        return cast(list[Any] | None, unpack(pack(invocation.memo[name], "The collected events")))

    @must_await
    async def wait_for_event(
        self,
        event_type: type[E],
        waiter_event: Event | None = None,
        waiter_id: str | None = None,
        requirements: dict[str, Any] | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> E:
        """Ask a person. The step ends here, and runs again from the top once there is an answer.

        `options` are those of `RequestInput`. Raises `TimeoutError` after `timeout` seconds with no `default`.
        """
        shown, self._announced = waiter_event or self._announced, None
        options |= {} if timeout is None else {"timeout": timeout}
        question = question_for(self._invocation.instance, shown, event_type, options, requirements)
        kind = f"{event_type.__name__} {fingerprint([waiter_id, requirements or None])}"
        await self._invocation.quiet()
        return cast(E, answer_event(event_type, self._invocation.ask(kind, question)["value"]))

    def write_event_to_stream(self, event: Event) -> None:
        """Add a message to the run. An `InputRequiredEvent` is shown by the `wait_for_event` that follows it."""
        if isinstance(event, InputRequiredEvent):
            self._announced = event
        else:
            self._invocation.instance.say("message", as_message(self._invocation.instance, event))

    @must_await
    async def run_node(self, node: Any, node_input: Any = NO_INPUT, *, run_id: str | None = None) -> Any:
        """Run a node or a flow of any style as a child. From here on the step follows the rules of a parent."""
        return await self._invocation.run_node(node, node_input, run_id)

    def _routed_(self, event: Any, step: str | None = None) -> dict[str, Any]:
        """The event as the parent gets it. Checked here, so that a retry with mended code can go on."""
        plan, kind, source = self._plan, type(event), self._invocation.name
        if not isinstance(event, Event):
            raise WorkflowRuntimeError(
                f"{source} gave a {kind.__name__}. A step gives an event, a list of them or None."
            )
        problem = plan.unroutable(kind)
        if step is not None and step not in (each.name for each in plan.consumers(kind)):
            problem = f"{step!r} is not a step that takes it"
        if problem:
            raise WorkflowRuntimeError(f"In {plan.name}, {source} gave {kind.__name__}, but {problem}.")
        if step is not None:
            return {"event": event, "step": step}
        if isinstance(event, InputRequiredEvent) and (answer := plan.answer_to(type(event))):
            return {"event": event, "question": question_for(self._invocation.instance, event, answer, {})}
        return {"event": event}


def _places(events: list[Event]) -> dict[type, list[int]]:
    """Where the events of each class stand, last first."""
    places: dict[type, list[int]] = {}
    for place in reversed(range(len(events))):
        places.setdefault(type(events[place]), []).append(place)
    return places
