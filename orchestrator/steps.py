"""Flows written as methods that take and return typed events. See docs/steps-and-automa.md."""

from typing import TYPE_CHECKING

from orchestrator.authoring.absent import refuse_import
from orchestrator.errors import NodeTimeoutError as WorkflowTimeoutError
from orchestrator.styles.steps.context import Context
from orchestrator.styles.steps.errors import WorkflowCancelledByUser, WorkflowRuntimeError, WorkflowValidationError
from orchestrator.styles.steps.events import (
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    WorkflowCancelledEvent,
    WorkflowFailedEvent,
    WorkflowTimedOutEvent,
)
from orchestrator.styles.steps.handler import WorkflowHandler
from orchestrator.styles.steps.plan import step
from orchestrator.styles.steps.resources import Resource, ResourceConfig
from orchestrator.styles.steps.retries import (
    ConstantDelayRetryPolicy,
    retry_if_exception,
    retry_if_exception_message,
    retry_if_exception_type,
    retry_if_not_exception_type,
    retry_policy,
    stop_after_attempt,
    stop_after_delay,
    stop_before_delay,
    wait_chain,
    wait_exponential,
    wait_exponential_jitter,
    wait_fixed,
    wait_incrementing,
    wait_random,
    wait_random_exponential,
)
from orchestrator.styles.steps.workflow import Workflow

__all__ = [
    "ConstantDelayRetryPolicy",
    "Context",
    "Event",
    "HumanResponseEvent",
    "InputRequiredEvent",
    "Resource",
    "ResourceConfig",
    "StartEvent",
    "StopEvent",
    "Workflow",
    "WorkflowCancelledByUser",
    "WorkflowCancelledEvent",
    "WorkflowFailedEvent",
    "WorkflowHandler",
    "WorkflowRuntimeError",
    "WorkflowTimedOutEvent",
    "WorkflowTimeoutError",
    "WorkflowValidationError",
    "retry_if_exception",
    "retry_if_exception_message",
    "retry_if_exception_type",
    "retry_if_not_exception_type",
    "retry_policy",
    "step",
    "stop_after_attempt",
    "stop_after_delay",
    "stop_before_delay",
    "wait_chain",
    "wait_exponential",
    "wait_exponential_jitter",
    "wait_fixed",
    "wait_incrementing",
    "wait_random",
    "wait_random_exponential",
]

_FROM_LLAMAINDEX = {
    "catch_error StepFailedEvent": "Catch the error in the step, or around ctx.run_node of a child that has retries",
    "JsonSerializer PickleSerializer JsonPickleSerializer": "A run is stored as it goes: call to_dict() without one",
    "retry_any retry_all stop_any stop_all wait_combine": "Combine them with |, & or +",
    "retry_always retry_never retry_unless_exception_type retry_if_not_exception_message "
    "retry_if_exception_cause_type": "Use retry_if_exception(predicate)",
    "wait_none": "Use wait_fixed(0)",
    "wait_full_jitter ExponentialBackoffRetryPolicy": "Use retry_policy(wait=wait_random_exponential(...))",
    "stop_never": "Use stop_after_delay(...)",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        refuse_import(__name__, name, _FROM_LLAMAINDEX)
