"""The errors of this style."""

from orchestrator.errors import OrchestratorError


class AutomaDeclarationError(OrchestratorError):
    """The workers, as they are declared, cannot make a run."""


class AutomaRuntimeError(OrchestratorError):
    """A run cannot go on, through no error of a worker's own."""


class WorkerArgsInjectionError(AutomaRuntimeError):
    """`From` names a worker that has given no output, and has no default."""
