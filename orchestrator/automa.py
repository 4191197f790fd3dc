"""Flows written as workers with dependencies and jumps. See docs/steps-and-automa.md."""

from typing import TYPE_CHECKING

from orchestrator.authoring.absent import refuse_import
from orchestrator.styles.automa.automa import GraphAutoma
from orchestrator.styles.automa.errors import AutomaDeclarationError, AutomaRuntimeError, WorkerArgsInjectionError
from orchestrator.styles.automa.graph import ArgsMappingRule, From, InOrder, ResultDispatchingRule, System, worker
from orchestrator.styles.automa.interaction import (
    Event,
    Feedback,
    FeedbackSender,
    Interaction,
    InteractionException,
    InteractionFeedback,
    ProgressEvent,
    Snapshot,
)
from orchestrator.styles.automa.workers import Worker

__all__ = [
    "ArgsMappingRule",
    "AutomaDeclarationError",
    "AutomaRuntimeError",
    "Event",
    "Feedback",
    "FeedbackSender",
    "From",
    "GraphAutoma",
    "InOrder",
    "Interaction",
    "InteractionException",
    "InteractionFeedback",
    "ProgressEvent",
    "ResultDispatchingRule",
    "Snapshot",
    "System",
    "Worker",
    "WorkerArgsInjectionError",
    "worker",
]

_FROM_BRIDGIC = {
    "WorkerCallback WorkerCallbackBuilder": "Decorate the workers, or use the workers' traces and logs",
    "RunningOptions": "Every run is recorded: see `orchestrator show`",
    "CallableWorker": "Use add_func_as_worker",
    "RuntimeContext": "Call get_local_space() without one",
    "Automa ConcurrentAutoma SequentialAutoma": "Use GraphAutoma, with dependencies",
    "AutomaCompilationError WorkerSignatureError": "Catch AutomaDeclarationError",
    "WorkerArgsMappingError WorkerRuntimeError": "Catch AutomaRuntimeError",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        refuse_import(__name__, name, _FROM_BRIDGIC)
