"""What the flows read from the shop."""

from datetime import date

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import Connection, Select, func, select, type_coerce
from sqlalchemy.types import NullType

from flows.refunds import policy
from flows.refunds.database import today
from flows.refunds.tables import chargebacks, orders, refunds

_FLAGS = TypeAdapter(list[bool | None])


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
    row = connection.execute(select(orders).where(orders.c.order_id == order_id)).first()
    if row is None:
        raise OrderError(f"Unknown order {order_id!r}: the shop has no order with this id")
    if not isinstance(row.amount_cents, int) or row.amount_cents < 0 or row.placed_on is None:
        raise OrderError(f"Order {order_id!r} needs a date and a whole, non-negative amount_cents. Correct its record")
    age = max(0, (today() - row.placed_on).days)  # a shop east of UTC is a day ahead at times
    return Order(**row._asdict(), placed_days_ago=age, refunded_cents=refunded_cents(connection, order_id))


def refunded_cents(connection: Connection, order_id: str) -> int | None:
    amount = func.coalesce(refunds.c.amount_cents, 0)
    cents: int | None = connection.scalar(select(amount).where(refunds.c.order_id == order_id))
    return cents


def chargeback_open(connection: Connection, order_id: str) -> bool:
    # Read as stored: SQLite may hold 1 or 'true', and a comparison in SQL would miss one of them.
    flag = type_coerce(chargebacks.c.is_open, NullType())
    return any(_FLAGS.validate_python(connection.scalars(select(flag).where(chargebacks.c.order_id == order_id)).all()))


def prior_refunds(connection: Connection, order_id: str) -> int:
    """How many other orders of this order's customer were refunded in the past 12 months."""
    return len(connection.execute(refunded_siblings(order_id)).all())


def refunded_siblings(order_id: str) -> Select[str]:
    recent = refunds.c.refunded_on >= today() - policy.HISTORY
    return select(refunds.c.order_id).where(refunds.c.order_id.in_(siblings(order_id)), recent)


def siblings(order_id: str) -> Select[str]:
    """The customer's other orders."""
    this = orders.alias()
    customer = select(this.c.customer_id).where(this.c.order_id == order_id).scalar_subquery()
    return select(orders.c.order_id).where(orders.c.customer_id == customer, orders.c.order_id != order_id)


def related(connection: Connection, to: Order, limit: int) -> dict[str, str]:
    """Up to `limit` orders that share the customer, or the amount and the day, each with what links it."""
    same_customer = orders.c.order_id.in_(siblings(to.order_id))
    lookalike = (orders.c.amount_cents == to.amount_cents) & (orders.c.placed_on == to.placed_on)
    query = select(orders.c.order_id, same_customer).where(same_customer | lookalike, orders.c.order_id != to.order_id)
    rows = connection.execute(query.order_by(orders.c.order_id).limit(limit))
    return {order_id: "same customer" if shared else "same amount and day" for order_id, shared in rows}
