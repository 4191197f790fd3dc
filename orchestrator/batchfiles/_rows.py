"""Converts rows, from a table or from JSON, and reports the cells that cannot be read."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.batchfiles._amounts import check_amounts, note_blanks
from orchestrator.batchfiles._cells import OMIT, CellReader, listed, shown
from orchestrator.batchfiles._choices import BatchFileError
from orchestrator.batchfiles._file import BatchFile
from orchestrator.batchfiles._json import plain
from orchestrator.batchfiles._limits import check_size
from orchestrator.batchfiles._notation import CellError
from orchestrator.batchfiles._shape import Column, Shape, field_name, match_key
from orchestrator.errors import WorkflowDataError
from orchestrator.values import strict_json

_PROBLEMS_SHOWN = 5
Numbered = tuple[int, object]


def columns_for(headings: Sequence[str], shape: Shape, place: str, *, rename: bool) -> list[Column | None]:
    """The column that each heading feeds; None for one that is left out."""
    columns: list[Column | None] = []
    taken: dict[str, str] = {}
    for heading in headings:
        column = shape.columns.get(match_key(heading))
        if column and column.heading not in (None, heading) and column.heading in headings:
            column = None  # `Item #` was chosen, and this is `Item`.
        elif column is None and heading and match_key(heading) not in shape.displaced:
            if shape.others == "refuse":
                known = ", ".join(shape.fields)
                raise WorkflowDataError(f"{place}: the flow takes no column {shown(heading)}. It takes {known}.")
            if isinstance(shape.others, Column):
                column = replace(shape.others, name=field_name(heading) if rename else heading)
        if column is not None:
            if column.name in taken:
                both = f"{shown(taken[column.name])} and {shown(heading)}"
                raise WorkflowDataError(f"{place}: the columns {both} have the same name. Rename or delete one.")
            taken[column.name] = heading
        columns.append(column)
    return columns


def no_column(missing: Sequence[Column], place: str, headings: Sequence[str]) -> BatchFileError:
    names = ", ".join(listed([column.heading]) if column.heading else column.name for column in missing)
    return BatchFileError(
        f"it has no column {names}. {place} {listed(headings)}. Choose the column, or add or rename the heading.",
        choice="columns",
        options=[f"{column.name}=HEADING" for column in missing],
        headings=headings,
    )


def given_twice(items: Sequence[Numbered], key: Column | None) -> set[str]:
    """The fields that more than one row gives for the same key."""
    seen: dict[str, set[str]] = {}
    found: set[str] = set()
    for _, item in items:
        if key and isinstance(item, dict):
            given = {name for name, cell in item.items() if cell is not OMIT and cell is not None}
            earlier = seen.setdefault(str(item.get(key.name)), set())
            found |= earlier & given
            earlier |= given
    return found


def convert(
    items: Sequence[Numbered], columns: Sequence[Column], value: Column | None, unit: str, usual_mark: str | None
) -> list[object]:
    """Each item is a dict of cells by column name, or a bare cell for `value`. `unit` is what their numbers count."""
    rows = [item for _, item in items if isinstance(item, dict)]
    check_size(len(items), len(rows) * len(columns), len(columns))
    nested = (row.get(column.name) for column in columns if column.kind == "nested" for row in rows)
    strict_json.check_size(",".join(cell for cell in nested if isinstance(cell, str)), "the JSON in its cells")
    readers = {
        column.name: CellReader(column, [row.get(column.name) for row in rows], usual_mark) for column in columns
    }
    bare = value and CellReader(value, [item for _, item in items], usual_mark)
    problems: list[str] = []

    def read(reader: CellReader, cell: object, number: int, name: str | None) -> object:
        try:
            return reader.read(cell)
        except CellError as error:
            problems.append(f"{unit} {number}{f', column {name}' if name else ''}: {error}.")
            return OMIT

    result: list[object] = []
    for number, item in items:
        if isinstance(item, dict) and (readers or not bare):
            cells = {name: read(reader, item.get(name, OMIT), number, name) for name, reader in readers.items()}
            result.append({name: cell for name, cell in cells.items() if cell is not OMIT})
        elif bare:
            result.append(read(bare, item, number, None))
        else:
            problems.append(
                f"{unit} {number}: {shown(item)} is not an object. Give it the fields {', '.join(readers)}."
            )
        if len(problems) > _PROBLEMS_SHOWN:
            problems[_PROBLEMS_SHOWN:] = ["More problems follow."]
            break
    if problems:
        raise WorkflowDataError("\n".join(problems))
    return result


def convert_records(records: Sequence[Numbered], shape: Shape, file: BatchFile, unit: str) -> list[object]:
    """The items of a JSON list, whose objects need not all have the same keys."""
    if not shape.columns and not shape.value:
        return [plain(record) for _, record in records]
    columns = {column.name: column for column in shape.columns.values()}
    layouts: dict[tuple[str, ...], list[Column | None]] = {}
    items: list[Numbered] = []
    left_out: dict[str, list[object]] = {}
    for number, record in records:
        if isinstance(record, dict) and shape.columns:
            keys = tuple(record)
            if keys not in layouts:
                layouts[keys] = columns_for(keys, shape, f"{unit} {number}", rename=False)
                columns |= {column.name: column for column in layouts[keys] if column}
                file.used |= {column.name: key for key, column in zip(keys, layouts[keys], strict=True) if column}
            cells = list(zip(layouts[keys], record.items(), strict=True))
            record = {column.name: cell for column, (_, cell) in cells if column}
            for column, (key, cell) in cells:
                if column is None:
                    left_out.setdefault(key, []).append(cell)
        items.append((number, record))
    file.headings, file.left_out = list(dict.fromkeys(key for keys in layouts for key in keys)), list(left_out)
    only_objects = all(isinstance(record, dict) for _, record in records)
    absent = shape.missing({*map(match_key, file.headings)})
    missing = [column for column in absent if column.heading or (only_objects and not column.nullable)]
    if missing and records:
        raise no_column(missing, "Its objects have the keys", file.headings)
    check_amounts(shape, left_out, given_twice(items, shape.key) if left_out else set(), file)
    note_blanks(items, shape, file, unit)
    return convert(items, list(columns.values()), shape.value, unit, usual_mark=".")
