"""The rule for names and ids that users give."""

from typing import Any

from orchestrator.errors import WorkflowDataError

LONGEST_NAME = 200


def check_name(value: Any, what: str) -> None:
    """None passes."""
    if value is not None and not (
        isinstance(value, str) and len(value.strip()) > 0 and len(value) <= LONGEST_NAME and value.isprintable()
    ):
        raise WorkflowDataError(f"{what} must be printable text of 1 to {LONGEST_NAME} characters, not {value!r:.60}.")
