"""The returned orders that are back in stock, each once."""

from sqlalchemy import Column, Date, MetaData, Table, Text, select

from flows.refunds.database import today, writing

restocks = Table(
    "restocks",
    MetaData(),
    Column("order_id", Text, primary_key=True),
    Column("restocked_on", Date, nullable=False),
    Column("idempotency_key", Text, nullable=False),
)


def put_back(order_id: str, key: str) -> None:
    with writing("restocks") as connection:
        restocks.create(connection, checkfirst=True)
        if connection.scalar(select(restocks.c.order_id).where(restocks.c.order_id == order_id)) is None:
            connection.execute(
                restocks.insert(), {"order_id": order_id, "restocked_on": today(), "idempotency_key": key}
            )


def take_out(key: str) -> None:
    """Only what was put back under `key`, if anything was."""
    with writing("restocks") as connection:
        restocks.create(connection, checkfirst=True)
        connection.execute(restocks.delete().where(restocks.c.idempotency_key == key))
