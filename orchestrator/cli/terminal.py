"""Printing. Results go to standard output and remarks to standard error. Data is never markup or escape codes."""

import functools
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import OrchestratorError

if TYPE_CHECKING:
    from rich.console import Console

STATUS_STYLES = {
    "running": "blue",
    "waiting": "yellow",
    "completed": "green",
    "failed": "red",
    "cancelled": "dim",
    "stuck": "magenta",
}
_UNBOUNDED = 100_000


@functools.cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNBOUNDED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def clean(text: str) -> str:
    """The text with control characters, other than line breaks, spelled out."""
    return "".join(c if c.isprintable() or c in "\n\xa0" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    return clean(text).replace("\n", "\\n")


def say(text: str = "", style: str | None = None) -> None:
    # Never wrapped, so that a printed command can be copied whole.
    console().print(clean(text), style=style, soft_wrap=True)


def say_parts(*parts: tuple[str, str]) -> None:
    """One line, from pairs of text and style."""
    from rich.text import Text

    console().print(Text.assemble(*((clean(text), style) for text, style in parts)), soft_wrap=True)


def remark(text: str, style: str | None = None, to: "Console | None" = None) -> None:
    (to or console(stderr=True)).print(clean(text), style=style, soft_wrap=True)


def json_text(data: object) -> str:
    return json.dumps(data, indent=2) + "\n"


def print_json(data: object) -> None:
    print_text(json_text(data))


def print_text(text: str, file: Path | None = None) -> None:
    """A document, to `file` or standard output: in UTF-8 and unchanged, unless a terminal would get it."""
    if file is None:
        sys.stdout.flush()
        shown = clean(text.replace("\r\n", "\n")) if sys.stdout.isatty() else text
        sys.stdout.buffer.write(shown.encode(errors="replace"))
        sys.stdout.buffer.flush()
        return
    try:
        file.write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise OrchestratorError(f"Cannot write {file}: {error.strerror}. Choose another path.") from None


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns are padded and never cut or folded: an id is of use only whole."""
    from rich.cells import cell_len
    from rich.text import Text

    lines = [[one_line(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        text = Text(style="bold" if line is lines[0] else "")
        for cell, width in zip(line, widths, strict=True):
            text.append(cell, STATUS_STYLES.get(cell)).append(" " * (width - cell_len(cell) + 2))
        text.rstrip()
        console().print(text, soft_wrap=True)


def status_style(status: str) -> str:
    return STATUS_STYLES.get(status, "")


def brief(value: object, limit: int | None = 100) -> str:
    """A value on one line of at most `limit` characters."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return one_line(text if limit is None or len(text) <= limit else text[: limit - 1] + "…")


def moment(time: datetime | float) -> str:
    """In local time."""
    return (
        (time if isinstance(time, datetime) else datetime.fromtimestamp(time))
        .astimezone()
        .strftime("%Y-%m-%d %H:%M:%S")
    )


def command(*arguments: str) -> str:
    """A command line that works as printed, also where this program's environment is not on PATH."""
    program = Path(sys.argv[0])
    if program.name != "orchestrator":
        return shlex.join([sys.executable, "-m", "orchestrator", *arguments])
    on_path = shutil.which(program.name)
    return shlex.join([program.name if on_path and os.path.samefile(on_path, program) else sys.argv[0], *arguments])
