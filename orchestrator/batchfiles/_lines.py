"""Which rows under the header are items. Exports also hold hidden rows, an item's further lines, and totals."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from orchestrator.batchfiles._cells import is_id, numbers_in, shown
from orchestrator.batchfiles._choices import BatchFileError, Choices
from orchestrator.batchfiles._file import BatchFile, counted
from orchestrator.batchfiles._shape import Column
from orchestrator.errors import WorkflowDataError

_TOTAL = re.compile(
    r"(((grand|sub)[ -]?)?totals?|sum|summary|summe|gesamt(summe)?)(:? *\(?\d+ [^\W\d]+\)?|:)?", re.IGNORECASE
)
_OF_AN_ITEM = re.compile(r"item|product|sku|quantity|qty", re.IGNORECASE)
_MOST_SUMMARY_ROWS = 5


@dataclass(frozen=True, slots=True)
class Row:
    number: int  # as a spreadsheet shows it
    cells: Sequence[object]  # a blank cell is ""
    hidden: bool = False

    @property
    def filled(self) -> list[object]:
        return [cell for cell in self.cells if cell != ""]

    def at(self, position: int) -> object:
        return self.cells[position] if position < len(self.cells) else ""


class Lines:
    """`columns` has one entry for each heading. The first required column is the key, which tells items apart."""

    def __init__(
        self, headings: Sequence[str], columns: Sequence[Column | None], key: Column | None, file: BatchFile
    ) -> None:
        self._headings, self._file = headings, file
        self._used = {position: column for position, column in enumerate(columns) if column}
        self._unused = [position for position, column in enumerate(columns) if column is None]
        self.key = next((position for position, column in self._used.items() if column == key), None)

    def items(self, body: Sequence[Row], choices: Choices) -> list[Row]:
        """What is left out is noted on the file."""
        rows = self._without_summary(self._chosen_of_hidden(body, choices))
        if self.key is not None:
            rows = self._without_item_lines(rows, self.key, choices)
            self._note_repeats(rows, self.key)
        if not rows:
            raise WorkflowDataError(f"no row is left to read. {' '.join(self._file.notes)}")
        return rows

    def _note(self, numbers: Sequence[int], noun: str, rest: str = "") -> None:
        if numbers:
            self._file.notes.append(f"Left out: {counted(numbers, noun)}{rest}.")

    def _chosen_of_hidden(self, body: Sequence[Row], choices: Choices) -> list[Row]:
        hidden = [row.number for row in body if row.hidden]
        self._file.hidden_rows = len(hidden)
        if hidden and choices.hidden_rows is None:
            raise BatchFileError(
                f"it hides or filters out {counted(hidden)}, and shows {len(body) - len(hidden):,}. "
                "Say whether to skip the hidden rows or to include them.",
                "hidden_rows",
                ["skip", "include"],
            )
        if choices.hidden_rows == "skip":
            self._note(hidden, "hidden row")
            return [row for row in body if not row.hidden]
        if hidden:
            self._file.notes.append(f"Included: {counted(hidden, 'hidden row')}.")
        return list(body)

    def _without_summary(self, rows: list[Row]) -> list[Row]:
        end = len(rows)
        while end > max(1, len(rows) - _MOST_SUMMARY_ROWS) and self._is_summary(rows[end - 1], rows[: end - 1]):
            end -= 1
        self._note([row.number for row in rows[end:]], "summary row")
        return rows[:end]

    def _is_summary(self, row: Row, above: Sequence[Row]) -> bool:
        label = row.filled[0]
        if not _TOTAL.fullmatch(str(label)):
            bare_sums = self.key is not None and row.at(self.key) == "" and len(above) > 1
            return bare_sums and len(numbers_in(row.filled)) == len(row.filled) and self._adds_up(row, above)
        if any(column.required and row.at(position) == "" for position, column in self._used.items()):
            return True
        # A row that is whole may be an item: a customer can be called Total.
        as_key = self.key is not None and row.at(self.key) == label
        if self.key is not None and as_key and (is_id(self._used[self.key].name) or self._adds_up(row, above)):
            return True
        raise WorkflowDataError(f"row {row.number} looks like a row of totals ({shown(label)}). Delete it.")

    def _adds_up(self, row: Row, above: Sequence[Row]) -> bool:
        """Whether the row has numbers, and each that the flow would read is the sum of its column."""

        def is_sum(position: int) -> bool:
            numbers = numbers_in([other.at(position) for other in (*above, row)])
            return len(numbers) > 1 and sum(numbers[:-1], Decimal()) == numbers[-1]

        filled = [position for position in range(len(self._headings)) if numbers_in([row.at(position)])]
        read = [position for position in filled if position in self._used]
        return all(map(is_sum, read)) if read else any(map(is_sum, filled))

    def _without_item_lines(self, rows: list[Row], key: int, choices: Choices) -> list[Row]:
        firsts = {row.at(key): row for row in reversed(rows) if row.at(key) != ""}.values()
        # Such as an order's date. A row that has these too is an item whose key is missing.
        of_the_whole = [position for position in self._unused if all(row.at(position) != "" for row in firsts)]
        kept: list[Row] = []
        lines, incomplete = list[int](), list[int]()
        for row in rows:
            above = kept[-1] if kept else None
            if row.at(key) != "" and not (above and self._repeats_in_part(row, above, key)):
                kept.append(row)
            elif self._is_further_line(row, above, key, of_the_whole):
                lines.append(row.number)
            elif row.at(key) != "":
                kept.append(row)
            else:
                incomplete.append(row.number)
        name = self._used[key].name
        if incomplete and choices.incomplete_rows is None:
            more = f" In all, it is missing in {counted(incomplete)}." if len(incomplete) > 1 else ""
            raise BatchFileError(
                f"row {incomplete[0]}, column {name}: the value is missing.{more} Fill it in, or skip such rows.",
                "incomplete_rows",
                ["skip"],
            )
        self._note(lines, "item or summary line", f", with no {name} of their own and nothing more that the flow reads")
        self._note(incomplete, "row", f" with no {name}")
        return kept

    def _repeats_in_part(self, row: Row, above: Row, key: int) -> bool:
        """Passed on, such a row would ask for the defaults where the row above gives values."""
        return row.at(key) == above.at(key) and any(row.at(n) == "" and above.at(n) != "" for n in self._used)

    def _is_further_line(self, row: Row, above: Row | None, key: int, of_the_whole: Sequence[int]) -> bool:
        for position, column in self._used.items():
            cell = row.at(position)
            # A number is never taken for a repeat: two items may cost the same.
            if position != key and cell != "" and (column.is_number or (above and cell != above.at(position))):
                return False
        own = [n for n in self._unused if row.at(n) != "" and not (above and row.at(n) == above.at(n))]
        if any(row.at(position) == "" for position in of_the_whole):
            return any(row.at(position) != "" for position in self._unused)
        return row.at(key) == "" and bool(above and own) and all(_OF_AN_ITEM.search(self._headings[n]) for n in own)

    def _note_repeats(self, rows: Sequence[Row], key: int) -> None:
        name = self._used[key].name
        repeated = [value for value, times in Counter(str(row.at(key)) for row in rows).items() if times > 1]
        if repeated and is_id(name):
            examples = ", ".join(map(shown, repeated[:5])) + (", ..." if len(repeated) > 5 else "")
            count = f"{len(repeated):,} value{'s' * (len(repeated) != 1)}"
            self._file.notes.append(f"On more than one row: {count} of {name} ({examples}).")
