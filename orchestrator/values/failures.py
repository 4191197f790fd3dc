"""A node's error on its way to the parent."""

from typing import TypeVar

from orchestrator.errors import OrchestratorError
from orchestrator.values.codec import both_forms, opened
from orchestrator.values.exceptions import Failure as Failure
from orchestrator.values.exceptions import RemoteTraceback as RemoteTraceback
from orchestrator.values.exceptions import rebuild, record
from orchestrator.values.sensitive import Secrets

_Error = TypeVar("_Error", bound=OrchestratorError)


def capture(error: BaseException, node: str, secrets: Secrets) -> Failure:
    return record(error, node, secrets, both_forms)


def restore(failure: Failure) -> Exception:
    return rebuild(failure, opened)


def after_the_body(error: _Error, node: str) -> _Error:
    """The same error, for what a node gave back: its effects have happened, and another attempt would repeat them."""
    error.args = (
        f"{str(error).removesuffix('.')}. The body of {node} has run, so its effects have happened and it is not "
        "retried. Correct the code, and retry the run only if the body may run again.",
    )
    vars(error)["body_has_run"] = True
    return error


def body_has_run(error: BaseException | None) -> bool:
    """Also of a parent's error that came from such a one, since the parent's retry would run the child again."""
    ahead, seen = [error], set()
    while ahead:
        if (error := ahead.pop()) is not None and id(error) not in seen:
            seen.add(id(error))
            if vars(error).get("body_has_run"):
                return True
            ahead += [error.__cause__, error.__context__]
            ahead += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return False
