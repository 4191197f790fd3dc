"""The sample shop: 10,000 made-up orders whose ages stay the same as the days pass."""

from datetime import date, timedelta
from typing import NamedTuple

from sqlalchemy import Column, Connection, Date, MetaData, Table, bindparam, select

from flows.refunds.tables import chargebacks, orders, refunds

ORDER_COUNT = 10_000
_SEEDED = "sample"
_marker = Table("sample_shop", MetaData(), Column("as_of", Date, nullable=False))


class _Order(NamedTuple):
    order_id: str
    customer_id: str
    amount_cents: int
    age_days: int
    chargeback_open: bool | None = None
    refunded: bool = False


def order_id(number: int) -> str:
    return f"ORD-{number:05d}"


def refresh(connection: Connection, today: date) -> None:
    """Fills an empty shop, or moves the sample's dates up to today. A shop with orders of its own is left alone."""
    _marker.create(connection, checkfirst=True)
    as_of = connection.scalar(select(_marker.c.as_of))
    if as_of is None and connection.scalar(select(orders.c.order_id).limit(1)) is None:
        _fill(connection, today)
        connection.execute(_marker.insert().values(as_of=today))
    elif as_of is not None and as_of < today:
        _redate(connection, today)
        connection.execute(_marker.update().values(as_of=today))


def _fill(connection: Connection, today: date) -> None:
    sample = _orders()
    connection.execute(orders.insert(), [{**o._asdict(), "placed_on": today - timedelta(o.age_days)} for o in sample])
    connection.execute(
        chargebacks.insert(),
        [{"order_id": o.order_id, "is_open": o.chargeback_open} for o in sample if o.chargeback_open is not None],
    )
    connection.execute(
        refunds.insert().values(refunded_on=today, idempotency_key=_SEEDED),
        [{"order_id": o.order_id, "amount_cents": o.amount_cents} for o in sample if o.refunded],
    )


def _redate(connection: Connection, today: date) -> None:
    connection.execute(
        orders.update().where(orders.c.order_id == bindparam("id")),
        [{"id": o.order_id, "placed_on": today - timedelta(o.age_days)} for o in _orders()],
    )
    connection.execute(refunds.update().where(refunds.c.idempotency_key == _SEEDED).values(refunded_on=today))


def _orders() -> list[_Order]:
    """Every 200 orders hold the same mix. No customer has more than three, bar those with a history of refunds."""
    result = []
    for number in range(1, ORDER_COUNT + 1):
        order = _Order(order_id(number), f"CUS-{(number + 2) // 3:05d}", 300 + number * 1733 % 4600, number * 7 % 29)
        place = number % 200
        if place in (17, 88):
            order = order._replace(amount_cents=order.amount_cents * 10 + 5000)
        elif place == 142:
            order = order._replace(amount_cents=order.amount_cents + 620_000)
        elif place == 61:
            order = order._replace(customer_id=f"CUS-R{number:05d}")
            result += [
                _Order(f"OLD-{number:05d}-{n}", order.customer_id, 1500, 60 * n, refunded=True) for n in (1, 2, 3)
            ]
        elif place % 20 == 13:
            order = order._replace(age_days=order.age_days + 35)
        elif place % 25 == 9:
            order = order._replace(chargeback_open=place % 50 == 9)
        elif place % 70 == 30:
            order = order._replace(refunded=True)
        elif place in (4, 7):  # two customers with the same amount on the same day, for `investigate` to find
            order = order._replace(amount_cents=1999 + number // 200, age_days=3)
        result.append(order)
    return result
