"""The exchanges that have been booked, one at most for an order."""

from sqlalchemy import Column, Date, MetaData, Table, Text, select

from flows.refunds.database import today, writing

exchanges = Table(
    "exchanges",
    MetaData(),
    Column("order_id", Text, primary_key=True),
    Column("replacement", Text, nullable=False),
    Column("booked_on", Date, nullable=False),
    Column("idempotency_key", Text, nullable=False),
)


def book(order_id: str, replacement: str, key: str) -> bool:
    """Whether the order's exchange is the one booked under `key`, now or by an earlier attempt."""
    with writing("exchanges") as connection:
        exchanges.create(connection, checkfirst=True)
        holder = connection.scalar(select(exchanges.c.idempotency_key).where(exchanges.c.order_id == order_id))
        if holder is None:
            row = {"order_id": order_id, "replacement": replacement, "booked_on": today(), "idempotency_key": key}
            connection.execute(exchanges.insert(), row)
        return holder in (None, key)
