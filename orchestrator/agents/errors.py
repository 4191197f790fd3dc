"""How an agent fails. These classes load without the extra, so any parent can catch them."""

from orchestrator.errors import OrchestratorError, WorkflowDataError


class ModelError(OrchestratorError):
    """A model could not be called, or gave no usable reply. Only a `transient` one is retried."""

    def __init__(
        self, message: str, *, transient: bool = False, status_code: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.status_code = status_code
        self.retry_after = retry_after


class InstructionError(WorkflowDataError, KeyError):
    """An instruction names something that is not there."""

    def __str__(self) -> str:
        return str(self.args[0])  # A KeyError would put it in quotes.
