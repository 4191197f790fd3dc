"""One refund, as a static graph."""

from typing import Any

from flows.refunds import policy, shop
from flows.refunds.cases import Case, OrderId, Outcome, Stage
from flows.refunds.database import SHOP_RETRY, reading
from flows.refunds.nodes import pay, review, routed
from orchestrator import START, Context, Event, JoinNode, Workflow, node


@node(retry_config=SHOP_RETRY)
def fetch_order(node_input: OrderId) -> shop.Order:
    with reading() as connection:
        return shop.order(connection, node_input)


@node(retry_config=SHOP_RETRY)
def fetch_chargebacks(node_input: OrderId) -> bool:
    with reading() as connection:
        return shop.chargeback_open(connection, node_input)


@node(retry_config=SHOP_RETRY)
def fetch_history(node_input: OrderId) -> int:
    with reading() as connection:
        return shop.prior_refunds(connection, node_input)


@node
def apply_policy(ctx: Context, node_input: dict[str, Any]) -> Case:
    order = shop.Order.model_validate(node_input["fetch_order"])
    return routed(ctx, Case.open(order, node_input["fetch_chargebacks"], node_input["fetch_history"]))


@node
def notice(node_input: Case) -> Event:
    result = node_input.result()
    verb = "refunded" if result.outcome is Outcome.REFUNDED else "not refunded"
    amount = policy.dollars(node_input.amount_cents)
    return Event(output=result, message=f"Order {result.order_id}: {amount:,} USD {verb}. {result.reason}")


refund = Workflow(
    name="refund",
    description="Decides and pays the refund of one order.",
    edges=[
        (START, (fetch_order, fetch_chargebacks, fetch_history), JoinNode(name="facts"), apply_policy),
        (apply_policy, {Stage.AUTO_APPROVE.value: pay, Stage.MANUAL_REVIEW.value: review, Stage.CLOSED.value: notice}),
        (review, {Stage.APPROVED.value: pay, Stage.CLOSED.value: notice}),
        (pay, {Stage.MANUAL_REVIEW.value: review, Stage.CLOSED.value: notice}),
    ],
)
