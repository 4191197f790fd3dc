"""The shop's tables. An existing table may have more columns, and needs none of the indexes."""

from sqlalchemy import Boolean, Column, Date, Integer, MetaData, Table, Text

metadata = MetaData()

orders = Table(
    "orders",
    metadata,
    Column("order_id", Text, primary_key=True),
    Column("customer_id", Text, index=True),
    Column("amount_cents", Integer, index=True),
    Column("placed_on", Date),
)
chargebacks = Table(
    "chargebacks",
    metadata,
    Column("order_id", Text, index=True),
    Column("is_open", Boolean),
)
refunds = Table(
    "refunds",
    metadata,
    Column("order_id", Text, primary_key=True),
    Column("amount_cents", Integer),
    Column("refunded_on", Date),
    Column("idempotency_key", Text),
)
# Ours, not the shop's: which execution set out to pay an order, and whether it was the one that wrote the ledger.
refund_attempts = Table(
    "refund_attempts",
    metadata,
    Column("order_id", Text, primary_key=True),
    Column("payer", Text, primary_key=True),
    Column("amount_cents", Integer, nullable=False),
    Column("started_on", Date, nullable=False),
    Column("recorded", Boolean, nullable=False),
)
