"""What the rows of a batch ask for."""

import re
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from flows.refunds import money
from flows.refunds.cases import OrderId
from flows.refunds.shop import Order, OrderError

_AMOUNTS = ("amount", "amount_usd", "amount_cents")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")


def _hide_other_keys(schema: dict[str, Any]) -> None:
    del schema["additionalProperties"]


class OrderRow(BaseModel):
    # Other keys are kept only to be named in a warning. The amounts are checked later, so that a bad one fails its
    # item and not the batch.
    model_config = ConfigDict(extra="allow", json_schema_extra=_hide_other_keys)

    order_id: OrderId
    amount: SkipValidation[Decimal | None] = Field(None, description="In the order's currency. By default all of it")
    amount_usd: SkipValidation[Decimal | None] = Field(None, description="The same, for an order in US dollars")
    amount_cents: SkipValidation[int | None] = Field(None, description="The same, in the currency's minor unit")
    currency: SkipValidation[str | None] = Field(None, description="If given, it must be the order's")

    def asked(self) -> dict[str, str]:
        """The cells that bear on the amount, with those whose name only looks like one of ours."""
        cells = {name: str(value).strip() for name, value in self if value is not None and _bears_on_amount(name)}
        return {name: text for name, text in cells.items() if text}


Rows = list[OrderId | OrderRow]


class Ask(BaseModel):
    """The different things that a batch's rows say of one order."""

    order_id: str
    rows: list[dict[str, str]]

    def cents(self, order: Order) -> int:
        if order.refunded_cents is not None:  # nothing more is paid, whatever is asked
            return order.amount_cents
        asked = {_cents(row, order) for row in self.rows}
        if len(asked) > 1:
            listed = " and ".join(money.show(cents, order.currency) for cents in sorted(asked)[:5])
            raise OrderError(f"The rows of order {self.order_id!r} ask for different amounts: {listed}. Keep one")
        return asked.pop()


def order_ids(rows: Rows) -> list[str]:
    return [row if isinstance(row, str) else row.order_id for row in rows]


def asks(rows: Rows) -> dict[str, Ask]:
    """One for each order, in the order of their first rows."""
    said: dict[str, dict[tuple[tuple[str, str], ...], None]] = {}
    for order_id, row in zip(order_ids(rows), rows, strict=True):
        said.setdefault(order_id, {})[() if isinstance(row, str) else tuple(row.asked().items())] = None
    return {order_id: Ask(order_id=order_id, rows=list(map(dict, cells))) for order_id, cells in said.items()}


def unused_keys(rows: Rows) -> list[str]:
    return sorted({key for row in rows if not isinstance(row, str) for key in row.model_extra or ()})


def _bears_on_amount(name: str) -> bool:
    return re.sub(r"[\W_]", "", name).lower() in ("amount", "amountusd", "amountcents", "currency")


def _cents(row: dict[str, str], order: Order) -> int:
    if misspelled := row.keys() - {*_AMOUNTS, "currency"}:
        raise OrderError(f"The key {min(misspelled)!r} is not read. Write {', '.join(_AMOUNTS)} or currency")
    for named in (row.get("currency"), money.USD if "amount_usd" in row else None):
        if named and named.upper() != order.currency:
            raise OrderError(f"The row is in {named[:20]}, but order {order.order_id!r} is in {order.currency}")
    asked = {_read(name, row[name], order) for name in _AMOUNTS if name in row}
    if len(asked) > 1:
        raise OrderError(f"A row of order {order.order_id!r} gives amounts that differ. Keep one")
    return asked.pop() if asked else order.amount_cents


def _read(name: str, text: str, order: Order) -> int:
    if len(text) > 25 or not _NUMBER.fullmatch(text):
        example = "1250" if name == "amount_cents" else "12.50"
        raise OrderError(f"The {name} {text[:40]!r} is not a number such as {example}")
    amount = Decimal(text).scaleb(-money.DECIMALS[order.currency] if name == "amount_cents" else 0)
    if amount <= 0:
        raise OrderError(f"The {name} {text} must be more than 0")
    if amount > money.amount(order.amount_cents, order.currency):
        raise OrderError(f"The {name} {text} is more than the order's {money.show(order.amount_cents, order.currency)}")
    if (cents := money.cents(amount, order.currency)) is None:
        raise OrderError(f"The {name} {text} has more decimals than {order.currency} allows")
    return cents
