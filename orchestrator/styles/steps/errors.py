"""The errors of this style."""

from orchestrator.errors import OrchestratorError


class WorkflowValidationError(OrchestratorError):
    """The steps, as they are declared, cannot make a run."""


class WorkflowRuntimeError(OrchestratorError):
    """A run cannot go on, through no error of a step's own."""
