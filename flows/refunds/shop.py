"""What the flows read from the shop."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError
from sqlalchemy import Connection, RowMapping, bindparam, case, func, literal_column, select, type_coerce
from sqlalchemy.types import NullType

from flows.refunds import money, policy
from flows.refunds.database import ASKED, today
from flows.refunds.tables import chargebacks, orders, refund_attempts, refunds

# Built once, since building a statement takes several times as long as running it.
_ID = bindparam("id", type_=orders.c.order_id.type)
_REFUNDED = select(func.coalesce(refunds.c.amount_cents, 0)).where(refunds.c.order_id == orders.c.order_id)
# Read as stored: SQLite may hold 1 or 'true', and a comparison in SQL would miss one of them.
_IS_OPEN = type_coerce(chargebacks.c.is_open, NullType())
_FLAGS = TypeAdapter(list[bool | None])
_CHARGEBACKS = select(_IS_OPEN).where(chargebacks.c.order_id == _ID)


def _counts_as_refunded(of: Any) -> Any:
    made = select(refunds).where(refunds.c.order_id == of.c.order_id, refunds.c.refunded_on >= bindparam("since"))
    begun = select(refund_attempts).where(
        refund_attempts.c.order_id == of.c.order_id,
        refund_attempts.c.started_on >= bindparam("since"),
        ~refund_attempts.c.recorded,
    )
    return made.exists() | begun.exists()


_other = orders.alias("other")
_SIBLINGS = select(_other.c.order_id).where(
    _other.c.customer_id == orders.c.customer_id, _other.c.order_id != orders.c.order_id
)
_PRIOR = _SIBLINGS.with_only_columns(func.count()).where(_counts_as_refunded(_other)).scalar_subquery()
_HISTORY = select(_PRIOR).select_from(orders).where(orders.c.order_id == _ID)
_FOUND = ASKED.join(orders, orders.c.order_id == ASKED.c.value)
_CUSTOMERS = select(orders.c.customer_id).select_from(_FOUND).correlate(None)
# Counted once for each customer, however many of their orders are asked for.
_counts = (
    select(_other.c.customer_id, func.count().label("refunded"))
    .where(_other.c.customer_id.in_(_CUSTOMERS), _counts_as_refunded(_other))
    .group_by(_other.c.customer_id)
    .subquery()
)
# One row for each chargeback. The star brings the optional columns, also one added while a worker runs.
_COLUMNS = (
    # As stored, so that a date which cannot be read fails its order and not the statement.
    *(type_coerce(column, NullType()).label(f"_{column.name}") for column in orders.columns),
    _REFUNDED.scalar_subquery().label("_refunded_cents"),
    _IS_OPEN.label("_is_open"),
    literal_column("orders.*"),
)
_DISPUTED = chargebacks.c.order_id == orders.c.order_id
_ORDER = select(*_COLUMNS).select_from(orders.outerjoin(chargebacks, _DISPUTED)).where(orders.c.order_id == _ID)
_RECORDS = select(
    ASKED.c.value.label("_asked"),
    func.coalesce(_counts.c.refunded - case((_counts_as_refunded(orders), 1), else_=0), 0).label("_prior"),
    *_COLUMNS,
).select_from(
    _FOUND.outerjoin(chargebacks, _DISPUTED).outerjoin(_counts, _counts.c.customer_id == orders.c.customer_id)
)


class OrderError(Exception):
    """The order is unknown, or its record cannot be acted on."""


class UnknownOrderError(OrderError):
    """The shop has no order with the id."""


class Order(BaseModel):
    order_id: str
    customer_id: str | None
    amount_cents: int
    placed_on: date
    placed_days_ago: int
    refunded_cents: int | None  # None if it was never refunded
    currency: str = money.USD


class Record(NamedTuple):
    """All that the policy and a payment need to know of an order."""

    order: Order
    chargeback_open: bool
    prior_refunds: int
    payment_id: str | None


def order(connection: Connection, order_id: str) -> Order:
    return _record(order_id, connection.execute(_ORDER, {"id": order_id}).mappings().all(), 0).order


def records(connection: Connection, order_ids: list[str]) -> dict[str, Record | OrderError]:
    rows = defaultdict(list)
    for row in connection.execute(_RECORDS, {"asked": order_ids, "since": today() - policy.HISTORY}).mappings():
        rows[row["_asked"]].append(row)
    result: dict[str, Record | OrderError] = {}
    for order_id in order_ids:
        try:
            result[order_id] = _record(order_id, rows[order_id], rows[order_id][0]["_prior"] if rows[order_id] else 0)
        except OrderError as error:
            result[order_id] = error
    return result


def _record(order_id: str, rows: Sequence[RowMapping], prior_refunds: int) -> Record:
    if not rows:
        raise UnknownOrderError(f"Unknown order {order_id!r}: the shop has no order with this id")
    row = {name.lower(): value for name, value in rows[0].items()}
    if not isinstance(row["_amount_cents"], int) or row["_amount_cents"] < 0 or row["_placed_on"] is None:
        raise OrderError(f"Order {order_id!r} needs a date and a whole, non-negative amount_cents. Correct its record")
    currency = str(row.get("currency") or "").strip().upper() or money.USD
    if currency not in money.DECIMALS:
        raise OrderError(f"Order {order_id!r} has the currency {currency!r}, not an ISO 4217 code. Correct its record")
    try:
        placed_on = date.fromisoformat(str(row["_placed_on"]))
        found = Order(
            order_id=row["_order_id"],
            customer_id=row["_customer_id"],
            amount_cents=row["_amount_cents"],
            placed_on=placed_on,
            placed_days_ago=max(0, (today() - placed_on).days),  # a shop east of UTC is a day ahead at times
            refunded_cents=row["_refunded_cents"],
            currency=currency,
        )
        disputed = any(_FLAGS.validate_python([each["_is_open"] for each in rows]))
    except ValueError as error:
        value = error.errors()[0]["input"] if isinstance(error, ValidationError) else row["_placed_on"]
        raise OrderError(
            f"Order {order_id!r} has the value {value!r}, which cannot be read. Correct its record"
        ) from None
    return Record(found, disputed, prior_refunds, str(row.get("payment_id") or "").strip() or None)


def chargeback_open(connection: Connection, order_id: str) -> bool:
    return any(_FLAGS.validate_python(connection.scalars(_CHARGEBACKS, {"id": order_id}).all()))


def prior_refunds(connection: Connection, order_id: str) -> int:
    """How many other orders of this order's customer were refunded in the past 12 months, or are being refunded."""
    return connection.scalar(_HISTORY, {"id": order_id, "since": today() - policy.HISTORY}) or 0


def related(connection: Connection, to: Order, limit: int) -> dict[str, str]:
    """Up to `limit` orders that share the customer, or the amount and the day, each with what links it."""
    same_customer = orders.c.customer_id == bindparam("customer", type_=orders.c.customer_id.type)
    lookalike = (orders.c.amount_cents == to.amount_cents) & (orders.c.placed_on == to.placed_on)
    query = select(orders.c.order_id, same_customer).where(same_customer | lookalike, orders.c.order_id != _ID)
    rows = connection.execute(
        query.order_by(orders.c.order_id).limit(limit), {"id": to.order_id, "customer": to.customer_id}
    )
    return {order_id: "same customer" if shared else "same amount and day" for order_id, shared in rows}
