"""Picks the reader for a file, and puts the file's name on whatever it refuses."""

import logging
from pathlib import PurePath
from typing import Any

from orchestrator.batchfiles._cells import listed
from orchestrator.batchfiles._choices import BatchFileError, Choices, with_columns
from orchestrator.batchfiles._delimited import read_delimited
from orchestrator.batchfiles._file import BatchFile
from orchestrator.batchfiles._json import is_lines, parse_json, parse_lines, plain
from orchestrator.batchfiles._limits import MAX_BYTES, check_lines, check_size
from orchestrator.batchfiles._rows import convert_records
from orchestrator.batchfiles._shape import Shape, shape_of
from orchestrator.batchfiles._text import decoded, unfenced
from orchestrator.errors import LimitError, WorkflowDataError
from orchestrator.values import strict_json
from orchestrator.values.references import Schema, takes_text

logger = logging.getLogger(__name__)

_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")
_TABLES = (".csv", ".tsv", ".tab", *_WORKBOOKS)


def read_batch(name: str, data: bytes, schema: dict[str, Any] | None = None, choices: Choices | None = None) -> object:
    """The `input` of `read_batch_file`. What was left out, and any warning, is logged."""
    file = read_batch_file(name, data, schema, choices)
    left_out = [f"Columns left out: {listed(file.left_out)}."] if file.left_out else []
    for line in (*left_out, *file.notes, *file.warnings):
        logger.warning("%r: %s", name, line)
    return file.input


def read_batch_file(
    name: str, data: bytes, schema: dict[str, Any] | None = None, choices: Choices | None = None
) -> BatchFile:
    """The flow input that the file `name` holds, and how it was read.

    `schema` is the JSON Schema of the flow's input. With it, headings are matched to fields and cells are converted
    and checked; without it, the cells of a table stay text. Raises BatchFileError naming the row, the column and
    the cause, or LimitError.
    """
    file, label = BatchFile(), name if name.isprintable() else repr(name)
    try:
        file.input = _read(PurePath(name).suffix.lower(), data, schema, choices or Choices(), file)
    except LimitError as error:
        raise LimitError(f"{label}: {error}") from None
    except WorkflowDataError as error:
        cause = error if isinstance(error, BatchFileError) else BatchFileError("")
        refusal = BatchFileError(f"{label}: {error}", cause.choice, cause.options, cause.headings or file.headings)
        refusal.fields, refusal.hidden_rows = file.fields, file.hidden_rows
        raise refusal from None
    except RecursionError:
        raise LimitError(f"{label}: its values are nested too deeply. Flatten them.") from None
    return file


def _read(suffix: str, data: bytes, schema: Schema | None, choices: Choices, file: BatchFile) -> object:
    if len(data) > MAX_BYTES:
        raise LimitError(f"it is larger than {MAX_BYTES >> 20} MiB. Split it into several batches.")
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise WorkflowDataError(f"{suffix} files cannot be read. Save it as .xlsx or as CSV UTF-8.")
    if not data.strip():
        raise WorkflowDataError("it is empty. Save or export it again.")
    shape = shape_of(schema)
    if shape is None and choices.columns:
        raise WorkflowDataError("this flow takes one value, not a table, so it has no columns to choose.")
    if shape is None and suffix not in _JSON:
        if suffix not in _TABLES and takes_text(schema):
            return decoded(data, file.notes)
        raise WorkflowDataError("this flow takes one value, not a table. Give its input as JSON, or pick a batch flow.")
    if shape is not None:
        file.fields = list(shape.fields)
        shape = with_columns(shape, choices.columns)
    if shape is not None and suffix in _WORKBOOKS:
        from orchestrator.batchfiles._workbook import read_workbook  # openpyxl is slow to import

        return _input(read_workbook(data, shape, choices, file), shape, file)
    text = unfenced(decoded(data, file.notes))
    check_lines(max(text.count("\n"), text.count("\r")))
    if shape is None or suffix in _JSON or (suffix not in _TABLES and text.lstrip().startswith(("[", "{"))):
        return _read_json(text, shape, file, lines=suffix in (".jsonl", ".ndjson"))
    preferred = "\t" if suffix in (".tsv", ".tab") else ","
    return _input(read_delimited(text, shape, choices, file, preferred), shape, file)


def _read_json(text: str, shape: Shape | None, file: BatchFile, *, lines: bool) -> object:
    strict_json.check_size(text, "it")
    if is_lines(text) or (lines and not text.lstrip().startswith("[")):
        shape = shape or Shape()
        return _input(convert_records(parse_lines(text), shape, file, "line"), shape, file)
    document = parse_json(text)
    if shape is None or not (shape.columns or shape.value):
        file.rows = len(document) if isinstance(document, list) else None
        check_size(file.rows or 0)
        return plain(document)
    others: dict[str, object] = {}
    if isinstance(document, dict):
        lists = [key for key, value in document.items() if isinstance(value, list)]
        if shape.wrapper in lists:
            others = {key: plain(value) for key, value in document.items() if key != shape.wrapper}
            document = document[shape.wrapper]
        elif len(lists) == 1 and _is_envelope(document, document[lists[0]], shape):
            if beside := [key for key in document if key != lists[0]]:
                file.notes.append(f"Left out: {listed(beside)}, beside the list.")
            document = document[lists[0]]
    records = document if isinstance(document, list) else [document]
    check_size(len(records))
    return _input(convert_records(list(enumerate(records, 1)), shape, file, "item"), shape, file, others)


def _is_envelope(document: dict[str, object], inner: list[object], shape: Shape) -> bool:
    """Whether an object only carries the list, as `{"orders": [...]}` does, and is not itself a row."""
    holds_rows = bool(inner) and all(isinstance(item, dict) for item in inner)
    return not any(map(shape.names, document)) and (len(document) == 1 or holds_rows)


def _input(rows: list[Any], shape: Shape, file: BatchFile, others: dict[str, object] | None = None) -> object:
    file.rows = len(rows)
    items = [row["value"] for row in rows] if shape.bare else rows
    return (others or {}) | {shape.wrapper: items} if shape.wrapper else items
