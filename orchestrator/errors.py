"""The errors that orchestrator raises. Each message names the cause and the remedy."""


class OrchestratorError(Exception):
    """The base of every refusal and of every failure that the engine itself reports."""


class NotFoundError(OrchestratorError):
    """No such run, request or flow."""


class ConflictError(OrchestratorError):
    """The run or request is in a state that rules the action out."""


class NotAllowedError(OrchestratorError):
    """This person may not answer this request."""


class UnavailableError(OrchestratorError):
    """Redis is out of reach or full. The same call may work later."""


class FullError(UnavailableError):
    """Redis is at its memory limit."""


class ArchiveUnavailableError(UnavailableError):
    """The archive is out of reach. Runs go on."""


class WaitTimeoutError(OrchestratorError, TimeoutError):
    """The caller's wait ran out. The run goes on."""


class LimitError(OrchestratorError):
    """A value, the state or a run is past one of the stated limits."""


class WorkflowDataError(OrchestratorError, ValueError):
    """A value is missing, has the wrong shape, or cannot be stored."""


class InvalidAnswerError(WorkflowDataError):
    """An answer breaks its schema. `problems` maps each field's dotted path ("" for the whole) to the reason."""

    def __init__(self, message: str, problems: dict[str, str]) -> None:
        super().__init__(message)
        self.problems = problems


class StateSchemaError(WorkflowDataError):
    """A write to state breaks the `state_schema`."""


class MissingCodeError(OrchestratorError):
    """A record names a node or class that this process has not loaded."""


class NodeError(OrchestratorError):
    """A node failed, and its own exception class is not available here."""


class NodeTimeoutError(OrchestratorError):
    """A node overran its `timeout`, or its request went unanswered for that long."""

    def __init__(self, node_name: str, timeout: float, message: str | None = None) -> None:
        super().__init__(message or f"{node_name} did not finish within its timeout of {timeout:g} s")
        self.node_name = node_name
        self.timeout = timeout
