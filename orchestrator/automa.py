"""Flows written as workers with dependencies and jumps. See docs/steps-and-automa.md."""

from orchestrator.styles.automa.automa import GraphAutoma
from orchestrator.styles.automa.errors import AutomaDeclarationError, AutomaRuntimeError, WorkerArgsInjectionError
from orchestrator.styles.automa.graph import ArgsMappingRule, From, ResultDispatchingRule, worker
from orchestrator.styles.automa.interaction import (
    Event,
    Feedback,
    FeedbackSender,
    Interaction,
    InteractionException,
    InteractionFeedback,
    Snapshot,
)

__all__ = [
    "ArgsMappingRule",
    "AutomaDeclarationError",
    "AutomaRuntimeError",
    "Event",
    "Feedback",
    "FeedbackSender",
    "From",
    "GraphAutoma",
    "Interaction",
    "InteractionException",
    "InteractionFeedback",
    "ResultDispatchingRule",
    "Snapshot",
    "WorkerArgsInjectionError",
    "worker",
]
