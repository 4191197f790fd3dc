"""Finds the table among the rows of a sheet: under any title, and without blank rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from orchestrator.batchfiles._cells import OMIT, shown
from orchestrator.batchfiles._limits import HEADER_SEARCH_ROWS, check_size
from orchestrator.batchfiles._rows import Numbered, columns_for, convert
from orchestrator.batchfiles._shape import Shape, match_key
from orchestrator.errors import WorkflowDataError

_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Row:
    number: int  # as a spreadsheet shows it
    cells: Sequence[object]  # a blank cell is ""

    @property
    def filled(self) -> list[object]:
        return [cell for cell in self.cells if cell != ""]

    @property
    def keys(self) -> set[str]:
        return {match_key(str(cell)) for cell in self.filled}


def filled_rows(rows: Iterable[Row]) -> list[Row]:
    result, cells = [], 0
    for row in rows:
        cells += len(row.cells)
        if any(cell != "" for cell in row.cells):
            result.append(row)
        check_size(len(result) - HEADER_SEARCH_ROWS, cells)
    return result


def header_score(row: Row, shape: Shape) -> int:
    """How many of the flow's columns the row names."""
    return len(row.keys & shape.columns.keys())


def find_header(rows: Sequence[Row], shape: Shape) -> int | None:
    """The header's index, or None if no row names the columns that the flow needs."""
    top = rows[:HEADER_SEARCH_ROWS]
    if not top:
        return None
    if shape.columns:
        scores = [0 if shape.missing(row.keys) else header_score(row, shape) for row in top]
        return scores.index(max(scores)) if max(scores) else None
    # With no names to go by, a title is a row that fills fewer cells than most rows do.
    usual_width = Counter(len(row.filled) for row in top).most_common(1)[0][0]
    return next(index for index, row in enumerate(top) if len(row.filled) >= usual_width)


def read_table(rows: Sequence[Row], shape: Shape, usual_mark: str | None, *, delimited: bool) -> list[object]:
    if not rows:
        raise WorkflowDataError("it is empty. Save or export it again.")
    index = find_header(rows, shape)
    if shape.value and (index is None or not shape.columns):
        return _read_values(rows, shape, usual_mark)
    if index is None:
        raise _no_header(rows, shape)
    header = rows[index]
    columns = columns_for(map(str, header.cells), shape, f"row {header.number}", rename=True)
    named_width = max(position for position, cell in enumerate(header.cells, 1) if cell != "")
    body = [row for row in rows[index + 1 :] if row.cells != header.cells]  # pasted exports repeat their header
    _check_body(body)
    items: list[Numbered] = []
    for row in body:
        if delimited and len(row.cells) > len(header.cells) and any(row.cells[named_width:]):
            raise WorkflowDataError(
                f"row {row.number} has {len(row.cells)} cells, but the header has {len(header.cells)}. "
                "Put quotes around a value that holds the separator, such as a number with a comma."
            )
        cells = zip(columns, row.cells, strict=False)
        items.append((row.number, {column.name: OMIT if cell == "" else cell for column, cell in cells if column}))
    return convert(items, filter(None, columns), None, "row", usual_mark)


def _check_body(body: Sequence[Row]) -> None:
    if not body:
        raise WorkflowDataError("it has a header but no rows. Add the rows, or export it again.")
    check_size(len(body))
    label = body[-1].filled[0]
    if len(body) > 1 and _TOTAL.fullmatch(str(label)):
        raise WorkflowDataError(f"row {body[-1].number} looks like a row of totals ({shown(label)}). Delete it.")


def _read_values(rows: Sequence[Row], shape: Shape, usual_mark: str | None) -> list[object]:
    """One column of bare values. Nothing is dropped as a heading, or kept as a value, unless it plainly is one."""
    assert shape.value is not None
    wide = next((row for row in rows if len(row.filled) > 1), None)
    first = str(rows[0].filled[0])
    headless = _is_code(first)
    if shape.columns and (wide or not headless):
        raise _no_header(rows, shape)
    if wide:
        raise WorkflowDataError(f"row {wide.number} has several cells, but the flow takes one value a row. Keep one.")
    named = match_key(first) in ("value", match_key(shape.wrapper or "value"))
    if not (headless or named or all(_is_code(str(row.filled[0])) for row in rows[1:])):
        raise WorkflowDataError(
            f"row {rows[0].number}: {shown(first)} may be a heading or a value. Head the column with the word value."
        )
    body = rows if headless else rows[1:]
    _check_body(body)
    value = replace(shape.value, name=next((column.name for column in shape.columns.values()), "value"))
    return convert([(row.number, row.filled[0]) for row in body], (), value, "row", usual_mark)


def _is_code(text: str) -> bool:
    return re.search(r"\d", text) is not None and " " not in text


def _no_header(rows: Sequence[Row], shape: Shape) -> WorkflowDataError:
    nearest = max(rows[:HEADER_SEARCH_ROWS], key=lambda row: (header_score(row, shape), len(row.filled)))
    missing = shape.missing(nearest.keys) or [column.name for column in shape.columns.values()]
    found = ", ".join(shown(cell) for cell in nearest.filled[:12])
    return WorkflowDataError(
        f"it has no column {', '.join(missing)}. Row {nearest.number} holds {found}. Add or rename the heading."
    )
