"""CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from orchestrator.batchfiles._choices import Choices
from orchestrator.batchfiles._file import BatchFile
from orchestrator.batchfiles._limits import HEADER_SEARCH_ROWS, check_size
from orchestrator.batchfiles._lines import Row
from orchestrator.batchfiles._shape import Shape
from orchestrator.batchfiles._table import filled_rows, find_header, header_score, read_table
from orchestrator.errors import WorkflowDataError

_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r"sep=([,;\t|])(?=[\r\n])", re.IGNORECASE)


def read_delimited(text: str, shape: Shape, choices: Choices, file: BatchFile, preferred: str) -> list[object]:
    if declared := _SEPARATOR_LINE.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = max(preferred + _DELIMITERS, key=lambda candidate: _fit(text, candidate, shape))
    check_size(0, text.count(delimiter))  # before one endless row is split
    rows = filled_rows(_rows(text, delimiter))
    # Programs that write a decimal comma do not separate cells with commas, so there 1.234 is a fraction.
    separated_by_commas = delimiter == "," and any(len(row.cells) > 1 for row in rows)
    return read_table(rows, shape, choices, file, "." if separated_by_commas else None, delimited=True)


def _fit(text: str, delimiter: str, shape: Shape) -> tuple[bool, int, float, int]:
    """The right delimiter yields the wanted header, and under it rows of the same width."""
    top: list[Row] = []
    with suppress(WorkflowDataError):
        for row in islice((row for row in _rows(text[: 2**18], delimiter) if row.filled), HEADER_SEARCH_ROWS):
            top.append(row)
    index = find_header(top, shape)
    if index is None:
        widths = Counter(len(row.cells) for row in top if len(row.cells) > 1)
        score = max((header_score(row, shape) for row in top), default=0)
        return False, score, max(widths.values(), default=0), max(widths, default=0)
    width = len(top[index].cells)
    regular = sum(len(row.cells) == width for row in top[index:]) if width > 1 else 0
    return True, header_score(top[index], shape), regular, width


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    # Strict, or one unclosed quote would swallow every row below it.
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield Row(number, [cell.strip() for cell in cells])
    except csv.Error as error:
        raise WorkflowDataError(
            f"row {number + 1} cannot be read ({error}). Look there for a quote that is not closed or not doubled."
        ) from None
