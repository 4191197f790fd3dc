"""The shop's tables. An existing table may have more columns, and needs none of the indexes.

`orders.currency` and `orders.payment_id` are optional, and read where they exist.
"""

from sqlalchemy import BigInteger, Boolean, Column, Date, Float, MetaData, Table, Text

metadata = MetaData()

orders = Table(
    "orders",
    metadata,
    Column("order_id", Text, primary_key=True),
    Column("customer_id", Text, index=True),
    Column("amount_cents", BigInteger, index=True),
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
    Column("amount_cents", BigInteger),
    Column("refunded_on", Date),
    Column("idempotency_key", Text),
)
# Ours, not the shop's: which execution set out to pay an order, and whether it was the one that wrote the ledger.
refund_attempts = Table(
    "refund_attempts",
    metadata,
    Column("order_id", Text, primary_key=True),
    Column("payer", Text, primary_key=True),
    Column("amount_cents", BigInteger, nullable=False),
    Column("started_on", Date, nullable=False),
    Column("recorded", Boolean, nullable=False),
    # These are added to a table that lacks them, and are null in the rows of a worker that does not know them.
    Column("started_second", Float),  # of that day, in UTC
    Column("currency", Text),
    Column("service", Text),
    Column("payment_id", Text),
    Column("refund_id", Text),
    Column("outcome", Text),  # pending or unknown, once the execution has ended with that
)
