"""Guards a flow's optional numbers. A wrong column, or none, would be no error: the flow would go on with it."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence

from orchestrator.batchfiles._cells import OMIT, listed
from orchestrator.batchfiles._choices import BatchFileError
from orchestrator.batchfiles._file import BatchFile, counted
from orchestrator.batchfiles._shape import Column, Shape, field_name, match_key

_MONEY = {
    "amount", "amt", "betrag", "credit", "due", "eur", "gbp", "gross", "montant", "net", "partial", "payout", "price",
    "refund", "subtotal", "sum", "summe", "total", "usd", "value",
}  # fmt: skip
# With one of these, a heading is an export's own figure, such as `Discount Amount`, and no other name for a field.
_QUALIFIERS = {
    "balance", "captured", "converted", "discount", "disputed", "fee", "fees", "gross", "handling", "insurance", "item",
    "line", "net", "order", "other", "outstanding", "paid", "payment", "price", "promotion", "refunded", "shipping",
    "subtotal", "tax", "total",
}  # fmt: skip
_FILLERS = {"a", "an", "the", "to", "of", "in", "for", "by", "or", "and", "is", "no", "number"}
# Loose, since a figure counts here with any currency and notation.
_FIGURE = re.compile(r"\D{0,5}\d[\d.,'\u2019\s]{0,30}\D{0,5}")


def check_amounts(shape: Shape, left_out: Mapping[str, Iterable[object]], repeats: set[str], file: BatchFile) -> None:
    """`left_out` has the cells under each unused heading, and `repeats` the fields given twice for one key."""
    optional = [column for column in shape.columns.values() if column.is_number and not column.required]
    chosen = {_stem(name) for name in shape.fields if match_key(name) in shape.displaced}
    # `amount` and `amount_cents` are one quantity, so a choice for either settles both.
    open_fields = [column for column in optional if _stem(column.name) not in chosen]
    figures = {heading: _figure(cells) for heading, cells in left_out.items() if open_fields}
    for stem in dict.fromkeys(_stem(column.name) for column in open_fields):
        columns = [column for column in open_fields if _stem(column.name) == stem]
        rivals = [
            heading
            for heading, figure in figures.items()
            if figure and (_names(heading, columns) or (stem in _MONEY and _is_money(heading, figure)))
        ]
        if rivals:
            _check(columns, rivals, repeats, file)


def note_blanks(items: Sequence[tuple[int, object]], shape: Shape, file: BatchFile, unit: str) -> None:
    """A figure that was forgotten or deleted looks just like one that is meant to take the default."""
    quantities: dict[str, list[str]] = {}
    for column in shape.columns.values():
        if column.is_number and not column.required and column.name in file.used:
            quantities.setdefault(_stem(column.name), []).append(column.name)
    for names in quantities.values():
        blank = [
            number
            for number, item in items
            if not isinstance(item, dict) or all(item.get(name) in (OMIT, None, "") for name in names)
        ]
        if blank:
            file.notes.append(f"No {' or '.join(names)} is given in {counted(blank, unit, unit)}: the default applies.")


def _check(columns: Sequence[Column], rivals: Sequence[str], repeats: set[str], file: BatchFile) -> None:
    fed = next((column.name for column in columns if column.name in file.used), None)
    name = fed or columns[0].name
    likely = [heading for heading in rivals if _names(heading, columns)]
    if likely:
        candidates = [file.used[fed], *likely] if fed else likely
        raise BatchFileError(
            f"{name} may be meant to come from {listed(candidates, ' or ')}. Choose its column, or none.",
            choice="columns",
            options=[f"{name}={heading}" for heading in (*candidates, "")],
        )
    if fed in repeats:
        raise BatchFileError(
            f"{listed([file.used[name]])} is given on several lines of one item, so it may be each line's figure and "
            f"not the item's {name}. Choose the column for {name}, or none.",
            choice="columns",
            options=[f"{name}=", f"{name}={file.used[name]}"],
        )
    if fed:
        file.warnings.append(
            f"{name} is taken from the column {listed([file.used[name]])} because of its heading, and not from "
            f"{listed(rivals, ' or ')}. Check that it is the figure you mean, or choose another column or none."
        )
    else:
        file.warnings.append(
            f"No column gives {name}, so the flow uses its default, whatever stands under {listed(rivals, ' or ')}. "
            f"To use such a figure, choose its column for {name}."
        )


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", field_name(text))) - _FILLERS


def _stem(name: str) -> str:
    return field_name(name).partition("_")[0]


def _names(heading: str, columns: Sequence[Column]) -> bool:
    """Whether the heading reads like another name for the fields: by their own word, or by their description's."""
    words, stem = _words(heading), _stem(columns[0].name)
    if not words or words & _QUALIFIERS - {stem}:
        return False
    described = _words(" ".join(option.get("description", "") for column in columns for option in column.options))
    synonyms = _MONEY if stem in _MONEY else set()
    return bool(difflib.get_close_matches(stem, words, 1, 0.8)) or words <= described | synonyms


def _figure(cells: Iterable[object]) -> str | None:
    """The column's first, if it has any."""
    return next(filter(_FIGURE.fullmatch, map(str, cells)), None)


def _is_money(heading: str, figure: str) -> bool:
    return bool(_words(heading) & _MONEY or re.fullmatch(r"\D*[\d,.' ]*\d[.,]\d\d?\D*", figure))
