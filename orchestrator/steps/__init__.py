"""Flows written as methods that take and return typed events. See docs/steps-and-automa.md."""

from orchestrator.steps._context import Context
from orchestrator.steps._errors import WorkflowRuntimeError, WorkflowValidationError
from orchestrator.steps._events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent
from orchestrator.steps._handler import WorkflowHandler
from orchestrator.steps._plan import step
from orchestrator.steps._workflow import Workflow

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
