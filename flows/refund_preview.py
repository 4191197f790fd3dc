"""What `refund_batch` and `refund` would do. It writes nothing, and calls no payment service."""

from collections import Counter

from pydantic import BaseModel

from flows.refunds import attempts, money, policy, rows, shop, stripe_service, summary
from flows.refunds.attempts import History
from flows.refunds.cases import ONLY_RECORDED, Case, OrderId, Stage, sentences
from flows.refunds.database import SHOP_RETRY, reading
from flows.refunds.display import REFUNDS
from flows.refunds.payments import Payment
from flows.refunds.rows import Ask, Rows
from flows.refunds.settings import settings
from flows.refunds.settlement import has_service
from flows.refunds.summary import Summary
from orchestrator import START, Workflow, node


class Forecast(BaseModel):
    order_id: str
    outcome: str
    amount: str | None = None
    amount_cents: int | None = None
    currency: str | None = None
    reason: str


class Preview(Summary):
    items: list[Forecast]


@node(retry_config=SHOP_RETRY, threaded=True)
def preview_orders(node_input: Rows) -> Preview:
    asks = rows.asks(node_input)
    with reading() as connection:
        records, histories = shop.records(connection, list(asks)), attempts.read_many(connection, list(asks))
    paid_to: Counter[str] = Counter()
    forecasts = {id: _forecast(ask, records[id], histories[id], paid_to) for id, ask in asks.items()}
    repeat = "The order is decided once, with its first row"
    items = [
        forecasts.pop(id) if id in forecasts else Forecast(order_id=id, outcome="repeated", reason=repeat)
        for id in rows.order_ids(node_input)
    ]
    warnings = [
        *([] if has_service() else [ONLY_RECORDED]),
        *summary.warning("Unknown orders", (id for id in asks if isinstance(records[id], shop.UnknownOrderError))),
        *summary.warning("Orders with an earlier payment that is not settled", (i for i in asks if histories[i].open)),
        *summary.row_warnings(node_input),
    ]
    return Preview(items=items, warnings=warnings, **summary.add_up(items))


@node(threaded=True)
def as_batch(node_input: OrderId) -> Rows:
    return [node_input]


def _forecast(ask: Ask, record: shop.Record | shop.OrderError, history: History, paid_to: Counter[str]) -> Forecast:
    """`paid_to` counts each customer's automatic refunds in the rows before."""
    if isinstance(record, shop.OrderError):
        return Forecast(order_id=ask.order_id, outcome="failed", reason=str(record))
    order = record.order
    try:
        prior = record.prior_refunds + (paid_to[order.customer_id] if order.customer_id else 0)
        case = Case.open(order, record.chargeback_open, prior, ask.cents(order))
    except shop.OrderError as error:
        return Forecast(order_id=ask.order_id, outcome="failed", currency=order.currency, reason=str(error))
    outcome, reason = (
        str(case.outcome or ("review" if case.stage is Stage.MANUAL_REVIEW else "would_refund")),
        case.reason,
    )
    payment = Payment(order.order_id, case.amount_cents, case.currency, record.payment_id)
    if not case.outcome and settings.stripe_api_key and (obstacle := stripe_service.obstacle(payment)):
        outcome, reason = "failed", obstacle
    elif outcome == "review" and len(policy.reviewers(case.facts.amount_usd, case.currency)) > 1:
        reason = sentences(reason, "Two people must approve")
    elif outcome == "would_refund" and order.customer_id and not history.open:
        paid_to[order.customer_id] += 1
    return Forecast(
        order_id=ask.order_id,
        outcome=outcome,
        amount=money.show(case.amount_cents, case.currency),
        amount_cents=case.amount_cents,
        currency=case.currency,
        reason=sentences(reason, "An earlier payment is not settled, and comes first" if history.open else ""),
    )


refund_batch_preview = Workflow(
    name="refund_batch_preview",
    description="Says what refund_batch would do, and changes nothing.",
    edges=[(START, preview_orders)],
    display=REFUNDS,
)
refund_preview = Workflow(
    name="refund_preview",
    description="Says what refund would do, and changes nothing.",
    edges=[(START, as_batch, preview_orders)],
    display=REFUNDS,
)
