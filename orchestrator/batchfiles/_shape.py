"""What a flow's JSON Schema asks of a table: which columns, of which kinds."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from orchestrator.values.references import Schema, options_of

Kind = Literal["text", "integer", "float", "decimal", "boolean", "date", "date-time", "nested", "any"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "any"
    required: bool = False
    nullable: bool = False
    options: tuple[Schema, ...] = ()
    heading: str | None = None  # set where a person chose it

    @property
    def is_number(self) -> bool:
        return self.kind in ("integer", "float", "decimal")


@dataclass(frozen=True)
class Shape:
    """With no `columns` and no `value`, any table is welcome and its cells stay as they are."""

    columns: dict[str, Column] = field(default_factory=dict)  # by `match_key` of each name or chosen heading
    others: Column | Literal["drop", "refuse"] = Column("")  # what becomes of the columns that are not named
    value: Column | None = None  # set where an item may be a bare value instead of a row
    wrapper: str | None = None  # the field that holds the list, where the input is an object
    fields: tuple[str, ...] = ()  # every name that a column can be chosen for
    displaced: frozenset[str] = frozenset()  # by `match_key`, the fields whose column was chosen, or declined
    bare: bool = False  # whether the items are the cells of the one chosen column

    @property
    def key(self) -> Column | None:
        """The column that tells items apart."""
        return next((column for column in self.columns.values() if column.required and not column.nullable), None)

    def names(self, heading: str) -> bool:
        return match_key(heading) in self.columns

    def missing(self, keys: set[str]) -> list[Column]:
        return [col for key, col in self.columns.items() if (col.required or col.heading) and key not in keys]


@lru_cache(maxsize=1024)
def match_key(heading: str) -> str:
    """`Order ID`, `orderId` and `order_id` are the same column."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold()) or heading.strip()


def field_name(heading: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)
    return re.sub(r"\W+", "_", words).strip("_").lower() or heading


def shape_of(schema: Schema | None) -> Shape | None:
    """None if the flow takes no list."""
    root = schema or {}
    options = options_of(root, root)
    for option in options:
        if option.get("type") in ("array", None):
            return _list_shape(option, root)
    for option in options:
        lists = {
            name: inner
            for name, value in option.get("properties", {}).items()
            for inner in options_of(value, root)
            if inner.get("type") == "array"
        }
        candidates = option.get("required") or list(lists)
        if len(candidates) == 1 and candidates[0] in lists:
            return _list_shape(lists[candidates[0]], root, wrapper=candidates[0])
    return None


def _list_shape(array: Schema, root: Schema, wrapper: str | None = None) -> Shape:
    items = options_of(array.get("items", {}), root)
    rows = [item for item in items if item.get("type") == "object"]
    bare = [item for item in items if item.get("type") in ("string", "integer", "number", "boolean")]
    value = _column("value", {"anyOf": bare}, root, required=True) if bare else None
    if len(rows) != 1:
        # Several kinds of row have no one set of columns; the flow tells them apart itself.
        return Shape(value=None if rows else value, wrapper=wrapper, fields=("value",) if value and not rows else ())
    properties, required = rows[0].get("properties", {}), rows[0].get("required", ())
    columns = {match_key(name): _column(name, inner, root, name in required) for name, inner in properties.items()}
    extra = rows[0].get("additionalProperties", None if columns else True)
    fields = tuple(properties)
    if extra is None or extra is False:
        return Shape(columns, "drop" if extra is None else "refuse", value, wrapper, fields)
    return Shape(columns, _column("", extra, root, required=False), value if columns else None, wrapper, fields)


def _column(name: str, schema: Schema | bool, root: Schema, required: bool) -> Column:
    every = options_of(schema, root)
    options = tuple(option for option in every if option.get("type") != "null")
    return Column(name, _kind(options), required, nullable=len(options) < len(every), options=options)


def _kind(options: tuple[Schema, ...]) -> Kind:
    types = {option.get("type") for option in options}
    formats = {option.get("format") for option in options}
    if types == {"string"}:
        return "date" if formats == {"date"} else "date-time" if formats == {"date-time"} else "text"
    if types == {"number", "string"}:  # how pydantic describes a Decimal
        return "decimal"
    if types == {"integer"}:
        return "integer"
    if types == {"boolean"}:
        return "boolean"
    if types and types <= {"integer", "number"}:
        return "float"
    return "nested" if types and types <= {"array", "object"} else "any"
