"""One refund, as a static graph."""

from typing import Any

from flows.refund_preview import refund_preview
from flows.refunds import attempts, shop
from flows.refunds.cases import ONLY_RECORDED, Case, OrderId, Outcome, Stage
from flows.refunds.checking import corrected
from flows.refunds.database import SHOP_RETRY, reading
from flows.refunds.display import REFUNDS
from flows.refunds.labels import label, labelled
from flows.refunds.nodes import pay, review, routed
from flows.settle_refund import follow
from orchestrator import START, Context, Event, JoinNode, Workflow, node

_VERBS: dict[Outcome | None, str] = {
    Outcome.REFUNDED: "refunded",
    Outcome.PENDING: "pending",
    Outcome.UNKNOWN: "perhaps refunded",
}


@node(retry_config=SHOP_RETRY, threaded=True)
def fetch_order(ctx: Context, node_input: OrderId) -> shop.Order:
    label(ctx, node_input)
    with reading() as connection:
        return shop.order(connection, node_input)


@node(retry_config=SHOP_RETRY, threaded=True)
def fetch_chargebacks(node_input: OrderId) -> bool:
    with reading() as connection:
        return shop.chargeback_open(connection, node_input)


@node(retry_config=SHOP_RETRY, threaded=True)
def fetch_history(node_input: OrderId) -> int:
    with reading() as connection:
        return shop.prior_refunds(connection, node_input)


@node(threaded=True)
def apply_policy(ctx: Context, node_input: dict[str, Any]) -> Case:
    order = shop.Order.model_validate(node_input["fetch_order"])
    return routed(ctx, Case.open(order, node_input["fetch_chargebacks"], node_input["fetch_history"]))


@node(retry_config=SHOP_RETRY, threaded=True)
def notice(ctx: Context, node_input: Case) -> Event:
    case = labelled(ctx, _checked(node_input))
    verb = "recorded" if case.outcome is Outcome.REFUNDED and case.reason.endswith(ONLY_RECORDED) else None
    verb = verb or _VERBS.get(case.outcome, "not refunded")
    return Event(output=case.result(), message=f"Order {case.order_id}: {case.amount_shown} {verb}. {case.reason}")


@node
async def follow_pending(ctx: Context, node_input: Case) -> None:
    await follow(ctx, node_input.result())


def _checked(case: Case) -> Case:
    """What the policy and the reviewers do not see: the id of an earlier refund, and a payment that is still open."""
    if case.outcome not in (Outcome.DENIED, Outcome.ALREADY_REFUNDED):
        return case
    with reading() as connection:
        moved = attempts.read(connection, case.order_id).result(case.currency)
    if result := corrected(case.result(), moved):
        return case.ended(result)
    return case.ended(moved) if moved and moved.outcome is case.outcome else case


refund = Workflow(
    name="refund",
    description="Decides and pays the refund of one order.",
    edges=[
        (START, (fetch_order, fetch_chargebacks, fetch_history), JoinNode(name="facts"), apply_policy),
        (apply_policy, {Stage.AUTO_APPROVE.value: pay, Stage.MANUAL_REVIEW.value: review, Stage.CLOSED.value: notice}),
        (review, {Stage.APPROVED.value: pay, Stage.CLOSED.value: notice}),
        (pay, {Stage.MANUAL_REVIEW.value: review, Stage.CLOSED.value: notice}),
        (pay, {Outcome.PENDING.value: follow_pending}),
    ],
    preview=refund_preview.name,
    display=REFUNDS,
)
