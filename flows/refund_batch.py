"""Refunds for a batch of orders, as a dynamic parent."""

import asyncio
from collections import Counter
from urllib.parse import quote

from pydantic import BaseModel

from flows.refunds import shop
from flows.refunds.cases import Case, OrderId, Outcome, Result, Stage
from flows.refunds.database import SHOP_RETRY, reading
from flows.refunds.nodes import pay, review
from orchestrator import START, Context, Workflow, node


class OrderRow(BaseModel):
    order_id: OrderId


class BatchResult(BaseModel):
    items: list[Result]
    totals: dict[str, int]


def open_case(order_id: str) -> Case:
    with reading() as connection:
        order = shop.order(connection, order_id)
        return Case.open(order, shop.chargeback_open(connection, order_id), shop.prior_refunds(connection, order_id))


@node(retry_config=SHOP_RETRY)
def assess(node_input: str) -> Case:
    """Apart from `pay`, so that a payment that runs again does so on the recorded decision."""
    return open_case(node_input)


@node
async def refund_orders(ctx: Context, node_input: list[OrderId | OrderRow]) -> BatchResult:
    order_ids = [item if isinstance(item, str) else item.order_id for item in node_input]
    results = await asyncio.gather(*(_refund(ctx, order_id) for order_id in dict.fromkeys(order_ids)))
    by_order = {result.order_id: result for result in results}
    items = []
    for order_id in order_ids:
        result = by_order[order_id]
        items.append(result)
        if result.outcome is Outcome.REFUNDED:
            repeat = {"outcome": Outcome.ALREADY_REFUNDED, "reason": "The order was refunded earlier in this batch"}
            by_order[order_id] = result.model_copy(update=repeat)
    return BatchResult(items=items, totals=Counter(item.outcome.value for item in items))


async def _refund(ctx: Context, order_id: str) -> Result:
    key = quote(order_id, safe="")
    case: Case | None = None
    try:
        case = await ctx.run_node(assess, order_id, run_id=f"order-{key}")
        if case.stage is Stage.AUTO_APPROVE:
            case = await ctx.run_node(pay, case, run_id=f"order-{key}")
        if case.stage is Stage.MANUAL_REVIEW:
            case = await ctx.run_node(review, case, run_id=f"order-{key}")
        if case.stage is Stage.APPROVED:
            case = await ctx.run_node(pay, case, run_id=f"reviewed-{key}")
    except Exception as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        amount = case.amount_cents if case else None
        return Result(order_id=order_id, outcome=Outcome.FAILED, amount_cents=amount, reason=reason)
    return case.result().model_copy(update={"order_id": order_id})


refund_batch = Workflow(
    name="refund_batch",
    description="Decides and pays the refunds of many orders. An order that waits or fails holds up no other.",
    edges=[(START, refund_orders)],
)
