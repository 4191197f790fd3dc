"""How the pages show refunds."""

from flows.refunds.money import USD
from orchestrator import Display, Money

REFUNDS = Display(
    request_columns=("order_id", "amount_cents", "customer_id", "reason"),
    columns=("order_id", "outcome", "amount_cents", "reason", "refund_id"),
    money={"amount_cents": Money(cents=True, currency_field="currency", currency=USD)},
    key="order_id",
)
