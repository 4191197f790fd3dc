"""`--file`: the choices that go with it, and what is said about the file."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import inputs
from orchestrator.cli.terminal import one_line, remark
from orchestrator.errors import WorkflowDataError

if TYPE_CHECKING:
    from orchestrator.batchfiles import BatchFile, Choices

_FLAGS = {"columns": "--column", "hidden_rows": "--hidden-rows", "incomplete_rows": "--incomplete-rows"}


class Hidden(StrEnum):
    skip = "skip"
    include = "include"


class Incomplete(StrEnum):
    skip = "skip"


File = Annotated[
    Path | None,
    typer.Option("--file", "-f", metavar="FILE", help="Take the input from CSV, TSV, JSON, JSON Lines or XLSX."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="FIELD=HEADING", help="Which column feeds a field; FIELD= for none. Repeatable."),
]
HiddenRows = Annotated[Hidden | None, typer.Option(help="What to do with rows that a workbook hides or filters out.")]
IncompleteRows = Annotated[Incomplete | None, typer.Option(help="Leave out the rows that have no id.")]


def choices(
    file: Path | None, columns: list[str] | None, hidden: Hidden | None, incomplete: Incomplete | None
) -> "Choices | None":
    if not (columns or hidden or incomplete):
        return None
    if file is None:
        raise WorkflowDataError(f"{', '.join(_FLAGS.values())} are about a file. Name it with --file.")
    from orchestrator.batchfiles import Choices

    return Choices.parse(columns or (), hidden, incomplete)


def read(path: Path, flow: str, schema: dict[str, Any] | None, chosen: "Choices | None") -> "BatchFile":
    from orchestrator.batchfiles import MAX_BYTES, BatchFileError, read_batch_file

    piped = str(path) == inputs.STDIN
    try:
        with inputs.standard_input() if piped else path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise WorkflowDataError(f"Cannot read {path}: {error.strerror}. Check the path after --file.") from None
    try:
        file = read_batch_file("standard input" if piped else path.name, data, schema, chosen)
    except BatchFileError as error:
        if error.choice is None:
            raise
        lines = [f"  {shlex.join([_FLAGS[error.choice], option])}" for option in error.options]
        raise WorkflowDataError("\n".join([str(error), "To choose, add:", *lines])) from None
    if not isinstance(file.input, list):  # Rows have been checked cell by cell.
        inputs.check(file.input, flow, schema)
    return file


def account(file: "BatchFile") -> list[str]:
    """How the file was read, without its warnings."""
    used = (field if field == heading else f"{field} from {heading!r}" for field, heading in file.used.items())
    lines = [
        f"Rows read: {file.rows:,}" if file.rows is not None else "",
        f"Columns used: {', '.join(used)}" if file.used else "",
        f"Columns left out: {', '.join(map(repr, file.left_out))}" if file.left_out else "",
    ]
    return [one_line(line) for line in (*lines, *file.notes) if line]


def remark_on(file: "BatchFile") -> None:
    """Nothing is said of a file that is taken whole."""
    if file.left_out or file.notes or file.warnings:
        remark("\n".join(account(file)))
    remark_warnings(file)


def remark_warnings(file: "BatchFile") -> None:
    for warning in file.warnings:
        remark(f"Warning: {warning}", "bold yellow")
    if file.warnings:
        remark("--column FIELD=HEADING chooses a column, and --column FIELD= none.", "yellow")
