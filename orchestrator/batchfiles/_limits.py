"""How large a batch file may be."""

from orchestrator.errors import LimitError

MAX_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_ROWS = 250_000
MAX_CELLS = 10_000_000
MAX_COLUMNS = 16_384
# Blank ones too. A sheet that was saved to its very end has half as many.
MAX_LINES = 2**21
# The header must be among this many rows that are not blank.
HEADER_SEARCH_ROWS = 50


def check_lines(lines: int) -> None:
    if lines > MAX_LINES:
        raise LimitError(f"it has more than {MAX_LINES:,} lines. Delete the blank ones, or split it.")


def check_size(rows: int, cells: int = 0, columns: int = 0) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(f"it has more than {MAX_COLUMNS:,} columns. Delete the unused ones.")
    if rows > MAX_ROWS:
        raise LimitError(f"it has more than {MAX_ROWS:,} rows. Split it into several batches.")
    if cells > MAX_CELLS:
        raise LimitError(f"it has more than {MAX_CELLS:,} cells. Delete unused columns, or split it.")
