"""Flows written as methods that take and return typed events. See docs/steps-and-automa.md."""

from orchestrator.styles.steps.context import Context
from orchestrator.styles.steps.errors import WorkflowRuntimeError, WorkflowValidationError
from orchestrator.styles.steps.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent
from orchestrator.styles.steps.handler import WorkflowHandler
from orchestrator.styles.steps.plan import step
from orchestrator.styles.steps.workflow import Workflow

__all__ = [
    "Context",
    "Event",
    "HumanResponseEvent",
    "InputRequiredEvent",
    "StartEvent",
    "StopEvent",
    "Workflow",
    "WorkflowHandler",
    "WorkflowRuntimeError",
    "WorkflowValidationError",
    "step",
]
