"""The errors of this style."""

from orchestrator.errors import OrchestratorError


class WorkflowValidationError(OrchestratorError):
    """The steps, as they are declared, cannot make a run."""


class WorkflowRuntimeError(OrchestratorError):
    """A run cannot go on, through no error of a step's own."""


class WorkflowCancelledByUser(OrchestratorError):
    """The run was cancelled, or set aside, while its handler was awaited."""
