"""What a person says about a file, where the file alone does not settle it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from orchestrator.batchfiles._cells import shown
from orchestrator.batchfiles._shape import Column, Shape, match_key
from orchestrator.errors import WorkflowDataError

Choice = Literal["columns", "hidden_rows", "incomplete_rows"]


@dataclass(frozen=True)
class Choices:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The heading of each field's column. With "", no column feeds that field."""
    hidden_rows: Literal["skip", "include"] | None = None
    incomplete_rows: Literal["skip"] | None = None
    """With "skip", a row that leaves the first required column blank is left out, whatever else it holds."""

    def __post_init__(self) -> None:
        if self.hidden_rows not in (None, "skip", "include"):
            raise WorkflowDataError(f"hidden_rows must be skip or include, not {shown(self.hidden_rows)}.")
        if self.incomplete_rows not in (None, "skip"):
            raise WorkflowDataError(f"incomplete_rows can only be skip, not {shown(self.incomplete_rows)}.")

    @classmethod
    def parse(cls, columns: Iterable[str], hidden_rows: Any = None, incomplete_rows: Any = None) -> Self:
        """From text, as a command line or a form has it: each column as FIELD=HEADING, and "" for no choice."""
        chosen: dict[str, str] = {}
        for text in columns:
            name, equals, heading = text.partition("=")
            if not (name.strip() and equals):
                raise WorkflowDataError(f"Give a column as FIELD=HEADING, such as order_id=Name, not {shown(text)}.")
            if chosen.setdefault(name.strip(), heading) != heading:
                raise WorkflowDataError(f"Two columns are chosen for {shown(name)}. Keep one.")
        return cls(chosen, hidden_rows or None, incomplete_rows or None)


class BatchFileError(WorkflowDataError):
    """A file that cannot be read as it is, with what was learned of it, as in `BatchFile`.

    Where a person can settle the matter, `choice` names the attribute of `Choices`, and `options` are values for it,
    as `Choices.parse` takes them.
    """

    def __init__(
        self, message: str, choice: Choice | None = None, options: Sequence[str] = (), headings: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.choice, self.options, self.headings = choice, list(options), list(headings)
        self.fields: list[str] = []
        self.hidden_rows = 0


def with_columns(shape: Shape, chosen: Mapping[str, str]) -> Shape:
    """The shape in which each chosen field goes by its heading, and no longer by its own name."""
    if not chosen:
        return shape
    known = shape.columns or ({"value": shape.value} if shape.value else {})
    picked: dict[str, Column] = {}
    for name, heading in chosen.items():
        column = known.get(match_key(name)) if known else Column(name)
        if column is None:
            raise WorkflowDataError(f"the flow has no field {shown(name)}. Its fields are {', '.join(shape.fields)}.")
        if match_key(name) in picked:
            raise WorkflowDataError(f"two columns are chosen for {column.name}. Keep one.")
        if column.required and not heading.strip():
            raise WorkflowDataError(f"the flow needs {column.name}. Choose a column for it.")
        picked[match_key(name)] = replace(column, heading=heading.strip())
    taken = [match_key(column.heading) for column in picked.values() if column.heading]
    columns: dict[str, Column] = {}
    for key, column in (known | picked).items():
        if column.heading:
            if match_key(column.heading) in columns:
                raise WorkflowDataError(f"the column {shown(column.heading)} is chosen twice. It can feed one field.")
            columns[match_key(column.heading)] = column
        elif key in taken and key not in picked and column.required:
            raise WorkflowDataError(f"the column {column.name} is chosen for another field. Choose one for it too.")
        elif key not in taken and key not in picked:
            columns[key] = column
    bare = bool(shape.value and not shape.columns)
    others = "drop" if bare else shape.others
    value = None if taken else shape.value
    return replace(shape, columns=columns, others=others, value=value, bare=bare, displaced=frozenset(picked))
