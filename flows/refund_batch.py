"""Refunds for a batch of orders, as a dynamic parent."""

import asyncio
from collections import Counter
from urllib.parse import quote

from pydantic import BaseModel

from flows.refunds import ledger
from flows.refunds.cases import Case, OrderId, Outcome, Result, Stage
from flows.refunds.nodes import PAYMENT_RETRY, pay, review
from flows.refunds.settings import settings
from orchestrator import START, Context, Workflow, node


class OrderRow(BaseModel):
    order_id: OrderId


class BatchResult(BaseModel):
    items: list[Result]
    totals: dict[str, int]


@node(retry_config=PAYMENT_RETRY)
def process_order(ctx: Context, node_input: str) -> Case:
    """Decides, and pays an automatic refund in the same task, unless payments have workers of their own."""
    case = ledger.open_case(node_input, payer=ctx.idempotency_key)
    if case.stage is Stage.AUTO_APPROVE and settings.payments_queue is None:
        return ledger.settle(case, payer=ctx.idempotency_key)
    return case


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
        case = await ctx.run_node(process_order, order_id, run_id=f"order-{key}")
        if case.stage is Stage.AUTO_APPROVE:
            case = await ctx.run_node(pay, case, run_id=f"order-{key}")
        if case.stage is Stage.MANUAL_REVIEW:
            case = await ctx.run_node(review, case, run_id=f"order-{key}")
        if case.stage is Stage.APPROVED:
            case = await ctx.run_node(pay, case, run_id=f"reviewed-{key}")
    except Exception as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        amount = case.amount_cents if case else getattr(error, "amount_cents", None)
        return Result(order_id=order_id, outcome=Outcome.FAILED, amount_cents=amount, reason=reason)
    return case.result().model_copy(update={"order_id": order_id})


refund_batch = Workflow(
    name="refund_batch",
    description="Decides and pays the refunds of many orders. An order that waits or fails holds up no other.",
    edges=[(START, refund_orders)],
)
