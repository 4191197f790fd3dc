"""A run's output as a table."""

import csv
import io
import json
import re
from typing import Any, Literal

from orchestrator.errors import WorkflowDataError

_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?([eE][+-]?\d+)?")
# A spreadsheet set to semicolons or tabs splits a cell there, and sees a new cell begin.
_HIDDEN_FORMULA = re.compile(r"([;\t\r\n])(?=[ \"]*[=+\-@])")


def export(output: object, format: Literal["csv", "json"]) -> str:
    """The rows of `output` (plain JSON data): itself if it is a list, or the one list of rows in it.

    Any other output is written whole, in CSV as a single row.
    """
    table = _table(output)
    if format == "json":
        return json.dumps(table, indent=2, ensure_ascii=False) + "\n"
    if format != "csv":
        raise WorkflowDataError(f"There is no export format {format!r}. Use csv or json.")
    items = table if isinstance(table, list) else [table]
    rows: list[dict[Any, object]] = [item if isinstance(item, dict) else {"value": item} for item in items]
    names = list(dict.fromkeys(name for row in rows for name in row))
    if not names:
        return ""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _table(output: object) -> object:
    if not isinstance(output, dict):
        return output
    tables = [value for value in output.values() if isinstance(value, list) and all(isinstance(r, dict) for r in value)]
    # In a batch of no items, `summary` and `warnings` may be empty lists too.
    tables = [table for table in tables if table] or ([[]] if output.get("items") == [] else tables)
    return tables[0] if len(tables) == 1 else output


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if _NEGATIVE_NUMBER.fullmatch(text):
        return text
    return ("'" if _FORMULA_START.match(text) else "") + _HIDDEN_FORMULA.sub(r"\1'", text)
