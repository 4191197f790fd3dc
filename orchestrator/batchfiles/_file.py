"""What a file turned out to hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field

_ROWS_NAMED = 5


@dataclass
class BatchFile:
    input: object = None
    """The flow's input, as plain JSON data."""
    rows: int | None = None
    """How many rows the input has. None if the file is one value."""
    headings: list[str] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)
    """Those that a column can be chosen for."""
    used: dict[str, str] = field(default_factory=dict)
    """The heading that feeds each field."""
    left_out: list[str] = field(default_factory=list)
    """The headings that feed no field."""
    hidden_rows: int = 0
    """How many rows the workbook hides or filters out, whether or not they are in the input."""
    notes: list[str] = field(default_factory=list)
    """What else was left out, or is worth knowing."""
    warnings: list[str] = field(default_factory=list)
    """What may have been meant otherwise, and should be read before the run starts."""


def counted(numbers: Sequence[int], noun: str = "row", unit: str = "row") -> str:
    """Such as "2 item lines (rows 3, 4)"."""
    plural = "s" * (len(numbers) != 1)
    named = ", ".join(map(str, numbers[:_ROWS_NAMED])) + (", ..." if len(numbers) > _ROWS_NAMED else "")
    return f"{len(numbers):,} {noun}{plural} ({unit}{plural} {named})"
