"""XLSX."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, time
from decimal import Decimal
from typing import Any
from xml.parsers import expat

import openpyxl

from orchestrator.batchfiles._cells import SheetNumber, Unreadable, listed, shown
from orchestrator.batchfiles._choices import Choices
from orchestrator.batchfiles._file import BatchFile
from orchestrator.batchfiles._limits import HEADER_SEARCH_ROWS, MAX_UNPACKED_BYTES
from orchestrator.batchfiles._lines import Row
from orchestrator.batchfiles._shape import Shape
from orchestrator.batchfiles._table import filled_rows, find_header, header_score, read_table
from orchestrator.errors import LimitError, OrchestratorError, WorkflowDataError

_FORMULA = Unreadable("the formula has no saved value. Open the file in a spreadsheet and save it again")
_DIGIT_FORMAT = re.compile(r"0{2,}")


@dataclass(frozen=True)
class _Sheet:
    rows: list[Row]
    hidden_columns: list[range]  # of positions, from 0


def read_workbook(data: bytes, shape: Shape, choices: Choices, file: BatchFile) -> list[object]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which we do not read
            sheets = _sheets(data)
    except OrchestratorError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip, XML and model layers raise
        raise WorkflowDataError(
            f"it is not a readable XLSX workbook ({type(error).__name__}). Save it again as .xlsx, with no password."
        ) from error
    tables = [title for title, sheet in sheets.items() if find_header(sheet.rows, shape) is not None]
    if len(tables) > 1:
        raise WorkflowDataError(
            f"the sheets {' and '.join(map(shown, tables))} could each be the batch. Hide or delete all but one."
        )
    if not sheets:
        raise WorkflowDataError("it is empty. Save or export it again.")
    title = tables[0] if tables else max(sheets, key=lambda title: _nearness(sheets[title].rows, shape))
    if len(sheets) > 1:
        file.notes.append(f"Left out: every sheet but {shown(title)}.")
    items = read_table(sheets[title].rows, shape, choices, file, None, delimited=False)
    _warn_of_hidden_columns(sheets[title], shape, file)
    return items


def _warn_of_hidden_columns(sheet: _Sheet, shape: Shape, file: BatchFile) -> None:
    header = sheet.rows[find_header(sheet.rows, shape) or 0]
    used = [(position, cell) for position, cell in enumerate(header.cells) if str(cell) in file.used.values()]
    if hidden := [cell for position, cell in used if any(position in span for span in sheet.hidden_columns)]:
        file.warnings.append(f"The sheet hides {listed(hidden, ' and ')}, which the flow reads all the same.")


def _nearness(rows: list[Row], shape: Shape) -> tuple[int, int]:
    return max(header_score(row, shape) for row in rows[:HEADER_SEARCH_ROWS]), len(rows)


def _sheets(data: bytes) -> dict[str, _Sheet]:
    """The visible sheets that hold anything."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise LimitError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB. Split it, or save it as CSV.")
    sheets = {}
    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True)) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                continue
            rows = filled_rows(Row(number, [_cell(cell) for cell in cells]) for number, cells in _numbered(sheet))
            if any(cell is _FORMULA for row in rows for cell in row.cells):
                rows = filled_rows(_with_saved_values(data, sheet.title, rows))
            if rows:
                hidden_rows, hidden_columns = _hidden(sheet)
                rows = [replace(row, hidden=True) if row.number in hidden_rows else row for row in rows]
                sheets[sheet.title] = _Sheet(rows, hidden_columns)
    return sheets


def _hidden(sheet: Any) -> tuple[set[int], list[range]]:
    """The rows and columns that a person does not see. A filter marks its rows in the same way."""
    rows: set[int] = set()
    columns: list[range] = []
    number = 0

    def note(tag: str, attributes: dict[str, str]) -> None:
        nonlocal number
        if tag.endswith(" row"):
            number = int(float(attributes.get("r", number + 1)))
            if attributes.get("hidden") in ("1", "true") or float(attributes.get("ht", 1)) == 0:
                rows.add(number)
        elif tag.endswith(" col") and attributes.get("hidden") in ("1", "true"):
            columns.append(range(int(attributes["min"]) - 1, int(attributes["max"])))

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = note
    # openpyxl tells this only of a workbook that it has loaded whole, which takes many times the memory.
    with sheet._get_source() as source:  # noqa: SLF001
        parser.ParseFile(source)
    return rows, columns


def _with_saved_values(data: bytes, title: str, rows: list[Row]) -> Iterator[Row]:
    """Reading values alone would take a formula that was never calculated for a blank, and lose its row."""
    by_number = {row.number: row for row in rows}
    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
        for number, saved in _numbered(book[title]):
            if row := by_number.get(number):
                pairs = zip(row.cells, saved, strict=True)
                yield Row(
                    number, [old if new.value is None and new.data_type == "n" else _cell(new) for old, new in pairs]
                )


def _numbered(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some writers state a size that is too small
    return enumerate(sheet.iter_rows(), 1)


def _cell(cell: Any) -> object:
    value = cell.value
    if cell.data_type == "f":
        return _FORMULA
    if value is None:
        return ""
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        # A spreadsheet keeps 15 digits; any beyond them are noise from binary arithmetic.
        number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
        padded = _DIGIT_FORMAT.fullmatch(cell.number_format or "")
        return SheetNumber(number, f"{number:f}".zfill(len(padded[0]) if padded else 0))
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    return str(value).strip()
