"""The rule for names and ids that users give, and help with a mistyped one."""

import difflib
from collections.abc import Iterable
from typing import Any

from orchestrator.errors import WorkflowDataError

LONGEST_NAME = 200


def check_name(value: Any, what: str) -> None:
    """None passes."""
    if value is not None and not (
        isinstance(value, str) and len(value.strip()) > 0 and len(value) <= LONGEST_NAME and value.isprintable()
    ):
        raise WorkflowDataError(f"{what} must be printable text of 1 to {LONGEST_NAME} characters, not {value!r:.60}.")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A question that offers the nearest, or nothing if none is near."""
    near = difflib.get_close_matches(name, known, 3, 0.5)
    return f"Did you mean {' or '.join(near)}?" if near else ""
