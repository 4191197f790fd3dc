"""A batch's items, added up for programs and for people."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from pydantic import BaseModel

from flows.refunds import money, rows


class Item(Protocol):
    @property
    def order_id(self) -> str: ...
    @property
    def outcome(self) -> str: ...
    @property
    def amount_cents(self) -> int | None: ...
    @property
    def currency(self) -> str | None: ...


class Summary(BaseModel):
    summary: list[str] = []
    warnings: list[str] = []
    totals: dict[str, int]
    amounts: dict[str, dict[str, int]] = {}


def add_up(items: Sequence[Item]) -> dict[str, Any]:
    """The fields of a `Summary` but for its warnings. The money of an order that is named twice counts once."""
    totals = Counter(str(item.outcome) for item in items)
    amounts: dict[str, Counter[str]] = defaultdict(Counter)
    for item in {item.order_id: item for item in reversed(items)}.values():
        if item.amount_cents is not None and item.currency:
            amounts[str(item.outcome)][item.currency] += item.amount_cents
    by_outcome = {outcome: dict(sorted(amounts[outcome].items())) for outcome in totals if outcome in amounts}
    lines = []
    for outcome, count in totals.items():
        shown = " and ".join(money.show(cents, currency) for currency, cents in by_outcome.get(outcome, {}).items())
        lines.append(f"{outcome.replace('_', ' ').capitalize()}: {count:,}" + (f", for {shown}" if shown else ""))
    return {"totals": dict(totals), "amounts": by_outcome, "summary": lines}


def warning(what: str, names: Iterable[str]) -> list[str]:
    """A line that names the first few, or no line if there are none."""
    listed = list(dict.fromkeys(names))
    more = f" and {len(listed) - 10:,} more" if len(listed) > 10 else ""
    return [f"{what} ({len(listed):,}): {', '.join(listed[:10])}{more}"] if listed else []


def row_warnings(given: rows.Rows) -> list[str]:
    repeated = (order_id for order_id, count in Counter(rows.order_ids(given)).items() if count > 1)
    return [
        *warning("Orders that are named more than once, and decided once", repeated),
        *warning("Keys that are not used", rows.unused_keys(given)),
    ]
