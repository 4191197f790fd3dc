"""Finds the table among the rows of a sheet: under any title, and without blank rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from orchestrator.batchfiles._amounts import check_amounts, note_blanks
from orchestrator.batchfiles._cells import OMIT, listed, shown
from orchestrator.batchfiles._choices import BatchFileError, Choices
from orchestrator.batchfiles._file import BatchFile, counted
from orchestrator.batchfiles._limits import HEADER_SEARCH_ROWS, check_lines, check_size
from orchestrator.batchfiles._lines import Lines, Row
from orchestrator.batchfiles._rows import Numbered, columns_for, convert, given_twice, no_column
from orchestrator.batchfiles._shape import Shape, match_key
from orchestrator.batchfiles._text import FENCE
from orchestrator.errors import WorkflowDataError

# The line under the header of a Markdown table.
_RULE = re.compile(r":?-{3,}:?|:-+:?|-+:")


def filled_rows(rows: Iterable[Row]) -> list[Row]:
    result, cells = [], 0
    for row in rows:
        cells += len(row.cells)
        if any(cell != "" for cell in row.cells):
            result.append(row)
        check_size(len(result) - HEADER_SEARCH_ROWS, cells, len(row.cells))
        check_lines(row.number)
    return result


def _keys(row: Row) -> set[str]:
    return {match_key(str(cell)) for cell in row.filled}


def header_score(row: Row, shape: Shape) -> int:
    """How many of the flow's columns the row names."""
    return len(_keys(row) & shape.columns.keys())


def find_header(rows: Sequence[Row], shape: Shape) -> int | None:
    """The header's index, or None if no row names the columns that the flow needs."""
    top = rows[:HEADER_SEARCH_ROWS]
    if not top:
        return None
    if shape.columns:
        scores = [0 if shape.missing(_keys(row)) else header_score(row, shape) for row in top]
        return scores.index(max(scores)) if max(scores) else None
    # With no names to go by, a title is a row that fills fewer cells than most rows do.
    usual_width = Counter(len(row.filled) for row in top).most_common(1)[0][0]
    return next(index for index, row in enumerate(top) if len(row.filled) >= usual_width)


def read_table(
    rows: Sequence[Row], shape: Shape, choices: Choices, file: BatchFile, usual_mark: str | None, *, delimited: bool
) -> list[object]:
    if not rows:
        raise WorkflowDataError("it is empty. Save or export it again.")
    index = find_header(rows, shape)
    if shape.value and (index is None or not shape.columns):
        return _read_values(rows, shape, choices, file, usual_mark)
    if index is None:
        raise _no_header(rows, shape)
    header = rows[index]
    if index:
        file.notes.append(f"Left out: {counted([row.number for row in rows[:index]])} above the header.")
    file.headings = list(map(str, header.filled))
    # Pasted exports repeat their header.
    body = _checked([row for row in rows[index + 1 :] if row.cells != header.cells])
    if delimited:
        _check_widths(body, header)
    headings = [str(header.at(position)) for position in range(max(len(row.cells) for row in (header, *body)))]
    columns = columns_for(headings, shape, f"row {header.number}", rename=True)
    file.used = {column.name: heading for column, heading in zip(columns, headings, strict=True) if column}
    check_size(len(body), len(body) * len(headings))
    items: list[Numbered] = []
    for row in Lines(headings, columns, shape.key, file).items(body, choices):
        cells = zip(columns, row.cells, strict=False)
        items.append((row.number, {column.name: OMIT if cell == "" else cell for column, cell in cells if column}))
    unused = [
        (heading or f"column {position + 1}, with no heading", position)
        for position, heading in enumerate(headings)
        if columns[position] is None and (heading or any(_cells(body, position)))
    ]
    file.left_out = [heading for heading, _ in unused]
    left_out = {heading: _cells(body, position) for heading, position in unused}
    check_amounts(shape, left_out, given_twice(items, shape.key) if left_out else set(), file)
    note_blanks(items, shape, file, "row")
    return convert(items, [column for column in columns if column], None, "row", usual_mark)


def _cells(rows: Sequence[Row], position: int) -> Iterator[object]:
    return (row.at(position) for row in rows)


def _checked(body: Sequence[Row]) -> Sequence[Row]:
    if body and all(_RULE.fullmatch(str(cell)) for cell in body[0].filled):
        body = body[1:]
    if not body:
        raise WorkflowDataError("it has a header but no rows. Add the rows, or export it again.")
    check_size(len(body))
    for row in body:
        if len(filled := row.filled) == 1 and FENCE.fullmatch(str(filled[0])):
            raise WorkflowDataError(f"row {row.number} is a Markdown fence. Keep only what stands inside the fence.")
    return body


def _check_widths(body: Sequence[Row], header: Row) -> None:
    named_width = max(position for position, cell in enumerate(header.cells, 1) if cell != "")
    for row in body:
        if len(row.cells) > len(header.cells) and any(row.cells[named_width:]):
            raise WorkflowDataError(
                f"row {row.number} has {len(row.cells)} cells, but the header has {len(header.cells)}. "
                "Put quotes around a value that holds the separator, such as a number with a comma."
            )


def _read_values(
    rows: Sequence[Row], shape: Shape, choices: Choices, file: BatchFile, usual_mark: str | None
) -> list[object]:
    """One column of bare values. Nothing is dropped as a heading, or kept as a value, unless it plainly is one."""
    assert shape.value is not None
    wide = next((row for row in rows if len(row.filled) > 1), None)
    first = str(rows[0].filled[0])
    headless = _is_code(first)
    if shape.columns and (wide or not headless):
        raise _no_header(rows, shape)
    if wide:
        raise BatchFileError(
            f"row {wide.number} has several cells, but the flow takes one value a row. Keep one column, or choose one "
            f"of {listed(wide.filled)}.",
            choice="columns",
            options=["value=HEADING"],
            headings=list(map(str, wide.filled)),
        )
    named = match_key(first) in ("value", match_key(shape.wrapper or "value"))
    if not (headless or named or all(_is_code(str(row.filled[0])) for row in rows[1:])):
        raise WorkflowDataError(
            f"row {rows[0].number}: {shown(first)} may be a heading or a value. Head the column with the word value."
        )
    body = [replace(row, cells=row.filled) for row in _checked(rows if headless else rows[1:])]
    value = replace(shape.value, name=next((column.name for column in shape.columns.values()), "value"))
    if not headless:
        file.headings, file.used = [first], {value.name: first}
    body = Lines([first], [value], value, file).items(body, choices)
    return convert([(row.number, row.filled[0]) for row in body], (), value, "row", usual_mark)


def _is_code(text: str) -> bool:
    return re.search(r"\d", text) is not None and " " not in text


def _no_header(rows: Sequence[Row], shape: Shape) -> BatchFileError:
    nearest = max(rows[:HEADER_SEARCH_ROWS], key=lambda row: (header_score(row, shape), len(row.filled)))
    missing = shape.missing(_keys(nearest)) or list(shape.columns.values())
    return no_column(missing, f"Row {nearest.number} holds", list(map(str, nearest.filled)))
