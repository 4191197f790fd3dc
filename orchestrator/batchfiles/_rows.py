"""Converts rows, from a table or from JSON, and reports the cells that cannot be read."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from orchestrator.batchfiles._cells import OMIT, CellReader, shown
from orchestrator.batchfiles._json import plain
from orchestrator.batchfiles._notation import CellError
from orchestrator.batchfiles._shape import Column, Shape, field_name, match_key
from orchestrator.errors import WorkflowDataError

_PROBLEMS_SHOWN = 5
Numbered = tuple[int, object]


def columns_for(headings: Iterable[str], shape: Shape, place: str, *, rename: bool) -> list[Column | None]:
    """The column that each heading feeds; None for one that is left out."""
    columns: list[Column | None] = []
    taken: dict[str, str] = {}
    for heading in headings:
        column = shape.columns.get(match_key(heading))
        if column is None and heading:
            if shape.others == "refuse":
                known = ", ".join(known.name for known in shape.columns.values())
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


def convert(
    items: Sequence[Numbered], columns: Iterable[Column], value: Column | None, unit: str, usual_mark: str | None
) -> list[object]:
    """Each item is a dict of cells by column name, or a bare cell for `value`. `unit` is what their numbers count."""
    rows = [item for _, item in items if isinstance(item, dict)]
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


def convert_records(records: Sequence[Numbered], shape: Shape, unit: str) -> list[object]:
    """The items of a JSON list, whose objects need not all have the same keys."""
    if not shape.columns and not shape.value:
        return [plain(record) for _, record in records]
    columns = {column.name: column for column in shape.columns.values()}
    layouts: dict[tuple[str, ...], list[Column | None]] = {}
    items: list[Numbered] = []
    for number, record in records:
        if isinstance(record, dict) and shape.columns:
            keys = tuple(record)
            if keys not in layouts:
                layouts[keys] = columns_for(keys, shape, f"{unit} {number}", rename=False)
                columns |= {column.name: column for column in layouts[keys] if column}
            record = {column.name: cell for column, cell in zip(layouts[keys], record.values(), strict=True) if column}
        items.append((number, record))
    return convert(items, columns.values(), shape.value, unit, usual_mark=".")
