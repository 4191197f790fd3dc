"""`Workflow`, and the nodes that stand for it and for its steps."""

import inspect
import math
from collections.abc import Coroutine
from typing import Any

from orchestrator.authoring.convert import convert
from orchestrator.authoring.definition import is_async
from orchestrator.authoring.instance import Instance
from orchestrator.errors import WorkflowDataError
from orchestrator.styles.flow import Flow, FlowNode
from orchestrator.styles.invocation import Invocation, InvocationNode
from orchestrator.styles.remote import Remote, as_child
from orchestrator.styles.steps.context import Context
from orchestrator.styles.steps.errors import WorkflowValidationError
from orchestrator.styles.steps.events import Event, StartEvent
from orchestrator.styles.steps.handler import RunContext, WorkflowHandler
from orchestrator.styles.steps.plan import Plan, marked, plan_of, refuse_options
from orchestrator.styles.steps.resources import Resources
from orchestrator.styles.steps.router import Router


class Workflow(Flow):
    """Subclass it, and mark methods with `@step`. A subclass at the top level of a module is a flow."""

    _flow_validates = True

    def __init__(
        self, timeout: float | None = None, disable_validation: bool = False, verbose: bool = False, **others: Any
    ) -> None:
        """`timeout` stands still while only people are awaited. `verbose` does nothing: every step is recorded."""
        refuse_options("Workflow", others)
        if timeout is not None and not 0 < timeout < math.inf:
            raise WorkflowValidationError(f"timeout must be a number of seconds above 0, or None, not {timeout!r}.")
        self._flow_timeout_, self._flow_validates = timeout, not disable_validation
        plan_of(type(self))

    def run(
        self,
        ctx: RunContext | None = None,
        start_event: StartEvent | None = None,
        *,
        run_id: str | None = None,
        **fields: Any,
    ) -> WorkflowHandler:
        """Start a run on the workers, or follow the one that `ctx` names. Await what this gives for the result."""
        plan = self._flow_plan_()
        if ctx is not None:
            if not isinstance(ctx, RunContext) or start_event or run_id or fields:
                raise WorkflowDataError("run(ctx=...) takes only what Context.from_dict gave. Pass input as keywords.")
            ctx._take_up_()
            return WorkflowHandler(ctx)
        if start_event is not None and fields:
            raise WorkflowDataError("Give run() either a start_event or its fields, not both.")
        event = _start_event(plan, fields if start_event is None else start_event)
        if (child := as_child(self, event, run_id)) is not None:
            return WorkflowHandler(child)
        return WorkflowHandler(RunContext(Remote.start(self, event, run_id)))

    def _flow_plan_(self) -> Plan:
        plan = plan_of(type(self))
        if self._flow_validates:
            plan.validate()
        return plan

    @classmethod
    def _flow_make_node(cls, **fields: Any) -> FlowNode:
        steps = {name: StepNode(name=name, flow_class=cls, **each.node) for name, each in marked(cls).items()}
        return StepsNode(members=steps, **fields)


def _start_event(plan: Plan, given: Any) -> Event:
    """From an event, from its fields, or from the bare value of its one field."""
    if isinstance(given, plan.start):
        return given if type(given) is plan.start else plan.start.model_validate(given.to_dict(), by_name=True)
    if given is not None and not _has_fields(given):
        required = [name for name, field in plan.start.model_fields.items() if field.is_required()]
        names = required or list(plan.start.model_fields) or ["input"]
        given = {names[0]: given} if len(names) == 1 else given
    event: Event = convert(plan.start, {} if given is None else given)
    return event


def _has_fields(value: Any) -> bool:
    return isinstance(value, dict) or hasattr(value, "__pydantic_fields__") or hasattr(value, "__dataclass_fields__")


class StepNode(InvocationNode):
    def _is_plain_function_(self) -> bool:
        return not is_async(getattr(self.flow_class, self.name, None))

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None] | None:
        invocation, plan = Invocation(instance, self.flow_class, arguments["node_input"]), plan_of(self.flow_class)
        step, own = plan.steps[self.name], Context[Any](invocation, plan)
        given = dict(zip(step.takes, invocation.work["events"], strict=True)) | (
            {step.context: own} if step.context else {}
        )

        def check(result: Any) -> dict[str, Any] | None:
            if isinstance(result, list):
                return {"list": [own._routed_(event) for event in result]}
            return None if result is None else own._routed_(result)

        def call(**resources: Any) -> Any:
            leading = [invocation.flow] if step.options.is_method else []
            return getattr(self.flow_class, self.name)(*leading, **given, **resources)

        async def call_with_resources() -> Any:
            result = call(**await Resources(invocation).given(step.needs))
            return await result if inspect.isawaitable(result) else result

        return invocation.run(call_with_resources if step.needs else call, check)


class StepsNode(FlowNode):
    def _input_type_(self) -> Any:
        try:
            start = plan_of(self.flow_class).start
        except WorkflowValidationError:  # Its runs say why. The worker has other flows to serve.
            return None
        return start if start.model_fields else None

    def _outline_(self) -> dict[str, Any]:
        try:
            return plan_of(self.flow_class).outline()
        except WorkflowValidationError:
            return super()._outline_()

    def _shared(self, flow: Workflow) -> dict[str, Any]:
        plan = flow._flow_plan_()
        return {"store": dict(plan.state()) if plan.state else {}, "collected": {}}

    async def _drive(self, instance: Instance, setup: dict[str, Any], shared: dict[str, Any], given: Any) -> None:
        plan = plan_of(self.flow_class)
        start = self._recorded(instance, "start", lambda: _start_event(plan, given))
        instance.set_output(await Router(instance, setup, shared, plan, self.members).run(start))
