"""What the flows read from the shop."""

from datetime import date

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import Connection, bindparam, func, select, type_coerce
from sqlalchemy.types import NullType

from flows.refunds import policy
from flows.refunds.database import today
from flows.refunds.tables import chargebacks, orders, refund_attempts, refunds

# Built once, since building a statement takes several times as long as running it.
_ID = bindparam("id", type_=orders.c.order_id.type)
_REFUNDED = select(func.coalesce(refunds.c.amount_cents, 0)).where(refunds.c.order_id == _ID)
_ORDER = select(orders, _REFUNDED.scalar_subquery().label("refunded_cents")).where(orders.c.order_id == _ID)
# Read as stored: SQLite may hold 1 or 'true', and a comparison in SQL would miss one of them.
_CHARGEBACKS = select(type_coerce(chargebacks.c.is_open, NullType())).where(chargebacks.c.order_id == _ID)
_FLAGS = TypeAdapter(list[bool | None])

_this = orders.alias()
_SIBLINGS = select(orders.c.order_id).where(
    orders.c.customer_id == select(_this.c.customer_id).where(_this.c.order_id == _ID).scalar_subquery(),
    orders.c.order_id != _ID,
)
_MADE = select(refunds).where(refunds.c.order_id == orders.c.order_id, refunds.c.refunded_on >= bindparam("since"))
_BEGUN = select(refund_attempts).where(
    refund_attempts.c.order_id == orders.c.order_id,
    refund_attempts.c.started_on >= bindparam("since"),
    ~refund_attempts.c.recorded,
)
_HISTORY = _SIBLINGS.with_only_columns(func.count()).where(_MADE.exists() | _BEGUN.exists())


class OrderError(Exception):
    """The order is unknown, or its record cannot be acted on."""


class Order(BaseModel):
    order_id: str
    customer_id: str | None
    amount_cents: int
    placed_on: date
    placed_days_ago: int
    refunded_cents: int | None  # None if it was never refunded


def order(connection: Connection, order_id: str) -> Order:
    row = connection.execute(_ORDER, {"id": order_id}).first()
    if row is None:
        raise OrderError(f"Unknown order {order_id!r}: the shop has no order with this id")
    if not isinstance(row.amount_cents, int) or row.amount_cents < 0 or row.placed_on is None:
        raise OrderError(f"Order {order_id!r} needs a date and a whole, non-negative amount_cents. Correct its record")
    age = max(0, (today() - row.placed_on).days)  # a shop east of UTC is a day ahead at times
    return Order(**row._asdict(), placed_days_ago=age)


def is_refunded(connection: Connection, order_id: str) -> bool:
    return connection.scalar(_REFUNDED, {"id": order_id}) is not None


def chargeback_open(connection: Connection, order_id: str) -> bool:
    return any(_FLAGS.validate_python(connection.scalars(_CHARGEBACKS, {"id": order_id}).all()))


def prior_refunds(connection: Connection, order_id: str) -> int:
    """How many other orders of this order's customer were refunded in the past 12 months, or are being refunded."""
    count: int = connection.execute(_HISTORY, {"id": order_id, "since": today() - policy.HISTORY}).scalar_one()
    return count


def related(connection: Connection, to: Order, limit: int) -> dict[str, str]:
    """Up to `limit` orders that share the customer, or the amount and the day, each with what links it."""
    same_customer = orders.c.order_id.in_(_SIBLINGS.correlate(None))
    lookalike = (orders.c.amount_cents == to.amount_cents) & (orders.c.placed_on == to.placed_on)
    query = select(orders.c.order_id, same_customer).where(same_customer | lookalike, orders.c.order_id != _ID)
    rows = connection.execute(query.order_by(orders.c.order_id).limit(limit), {"id": to.order_id})
    return {order_id: "same customer" if shared else "same amount and day" for order_id, shared in rows}
