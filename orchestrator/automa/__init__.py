"""Flows written as workers with dependencies and jumps. See docs/steps-and-automa.md."""

from orchestrator.automa._automa import GraphAutoma
from orchestrator.automa._errors import AutomaDeclarationError, AutomaRuntimeError, WorkerArgsInjectionError
from orchestrator.automa._graph import ArgsMappingRule, From, ResultDispatchingRule, worker
from orchestrator.automa._interaction import (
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
