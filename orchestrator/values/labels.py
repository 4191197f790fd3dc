"""What a label may be."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from orchestrator.errors import LimitError, WorkflowDataError

MOST_LABELS = 20
LONGEST_NAME = 64
LONGEST_VALUE = 200
_NAME = re.compile(r"\w[\w.-]*")
_NO_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def checked_labels(labels: Any) -> dict[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        raise WorkflowDataError("Labels must be a dict of text, such as {'order': 'ORD-7'}.")
    if len(labels) > MOST_LABELS:
        raise LimitError(f"{len(labels):,} labels are past the limit of {MOST_LABELS}. Keep the rest in the output.")
    for name, value in labels.items():
        if not (isinstance(name, str) and len(name) <= LONGEST_NAME and _NAME.fullmatch(name)):
            raise WorkflowDataError(
                f"A label's name is up to {LONGEST_NAME} letters, digits, _, . and -, not {name!r:.80}."
            )
        # The value is not quoted, since it may be one that should never have been a label.
        if not isinstance(value, str):
            raise WorkflowDataError(
                f"The label {name} must be text, not {type(value).__name__}. Pass it through str()."
            )
        if len(value) > LONGEST_VALUE:
            raise LimitError(
                f"The label {name} has {len(value):,} characters, past the limit of {LONGEST_VALUE}. Shorten it."
            )
        if not value or _NO_TEXT.search(value):
            raise WorkflowDataError(f"The label {name} is empty or has a control character. Give one line of text.")
    return {name: str.__str__(value) for name, value in labels.items()}


def parse_labels(pairs: Iterable[str]) -> dict[str, str]:
    """From `name=value`, as commands and addresses give them."""
    labels: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise WorkflowDataError(f"A label is written name=value, such as order=ORD-7, not {pair!r:.80}.")
        if labels.setdefault(name, value) != value:
            raise WorkflowDataError(f"The label {name!r:.80} is given twice. Give one value for it.")
    return checked_labels(labels)


def file_label(name: str, sensitive: Collection[str]) -> dict[str, str]:
    """That of a run which is started from a file. None if `file` is a sensitive field, and so no label's name."""
    name = name if len(name) <= LONGEST_VALUE else name[: LONGEST_VALUE - 1] + "…"
    return {"file": _NO_TEXT.sub("\ufffd", name)} if name and "file" not in sensitive else {}
