"""How large a batch file may be."""

from orchestrator.errors import LimitError

MAX_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_ROWS = 250_000
MAX_CELLS = 10_000_000
# The header must be among this many rows that are not blank.
HEADER_SEARCH_ROWS = 50


def check_size(rows: int, cells: int = 0) -> None:
    if rows > MAX_ROWS:
        raise LimitError(f"it has more than {MAX_ROWS:,} rows. Split it into several batches.")
    if cells > MAX_CELLS:
        raise LimitError(f"it has more than {MAX_CELLS:,} cells. Delete unused columns, or split it.")
