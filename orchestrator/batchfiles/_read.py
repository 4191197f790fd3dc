"""Picks the reader for a file, and puts the file's name on whatever it refuses."""

from pathlib import PurePath
from typing import Any

from orchestrator.batchfiles._delimited import read_delimited
from orchestrator.batchfiles._json import is_lines, parse_json, parse_lines, plain
from orchestrator.batchfiles._limits import MAX_BYTES, check_size
from orchestrator.batchfiles._rows import convert_records
from orchestrator.batchfiles._shape import Schema, Shape, shape_of, takes_text
from orchestrator.errors import LimitError, WorkflowDataError

_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")
_TABLES = (".csv", ".tsv", ".tab", *_WORKBOOKS)


def read_batch(name: str, data: bytes, schema: dict[str, Any] | None = None) -> object:
    """The flow input, as plain JSON data, that the file `name` holds.

    `schema` is the JSON Schema of the flow's input. With it, headings are matched to fields and cells are converted
    and checked; without it, the cells of a table stay text. Raises WorkflowDataError naming the row, the column and
    the cause, or LimitError.
    """
    try:
        return _read(PurePath(name).suffix.lower(), data, schema)
    except (WorkflowDataError, LimitError) as error:
        raise type(error)(f"{name if name.isprintable() else repr(name)}: {error}") from None
    except RecursionError:
        raise LimitError(f"{name!r}: its values are nested too deeply. Flatten them.") from None


def _read(suffix: str, data: bytes, schema: Schema | None) -> object:
    if len(data) > MAX_BYTES:
        raise LimitError(f"it is larger than {MAX_BYTES >> 20} MiB. Split it into several batches.")
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise WorkflowDataError(f"{suffix} files cannot be read. Save it as .xlsx or as CSV UTF-8.")
    if not data.strip():
        raise WorkflowDataError("it is empty. Save or export it again.")
    shape = shape_of(schema)
    if suffix in _JSON:
        return _read_json(_text(data), shape, lines=suffix != ".json")
    if shape is None:
        if suffix not in _TABLES and takes_text(schema):
            return _text(data)
        raise WorkflowDataError("this flow takes one value, not a table. Give its input as JSON, or pick a batch flow.")
    if suffix in _WORKBOOKS:
        from orchestrator.batchfiles._workbook import read_workbook  # openpyxl is slow to import

        return _wrapped(read_workbook(data, shape), shape)
    text = _text(data)
    if suffix not in _TABLES and text.lstrip().startswith(("[", "{")):
        return _read_json(text, shape, lines=False)
    return _wrapped(read_delimited(text, shape, preferred="\t" if suffix in (".tsv", ".tab") else ","), shape)


def _text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise WorkflowDataError(
            f"line {line} is not UTF-8 text. Save the file as UTF-8 (in Excel: CSV UTF-8)."
        ) from None


def _read_json(text: str, shape: Shape | None, *, lines: bool) -> object:
    if is_lines(text) or (lines and not text.lstrip().startswith("[")):
        shape = shape or Shape()
        return _wrapped(convert_records(parse_lines(text), shape, "line"), shape)
    document = parse_json(text)
    if shape is None or not (shape.columns or shape.value):
        check_size(len(document) if isinstance(document, list) else 0)
        return plain(document)
    others: object = {}
    if isinstance(document, dict):
        lists = [key for key, value in document.items() if isinstance(value, list)]
        if shape.wrapper in lists:
            others = plain({key: value for key, value in document.items() if key != shape.wrapper})
            document = document[shape.wrapper]
        elif len(lists) == 1 and _is_envelope(document, document[lists[0]], shape):
            document = document[lists[0]]
    records = document if isinstance(document, list) else [document]
    check_size(len(records))
    rows = convert_records(list(enumerate(records, 1)), shape, "item")
    return others | {shape.wrapper: rows} if shape.wrapper and isinstance(others, dict) else rows


def _is_envelope(document: dict[str, object], inner: list[object], shape: Shape) -> bool:
    """Whether an object only carries the list, as `{"orders": [...]}` does, and is not itself a row."""
    holds_rows = bool(inner) and all(isinstance(item, dict) for item in inner)
    return not any(map(shape.names, document)) and (len(document) == 1 or holds_rows)


def _wrapped(rows: list[object], shape: Shape) -> object:
    return {shape.wrapper: rows} if shape.wrapper else rows
