"""Follows one pending refund until the payment service says how it ended."""

from contextlib import suppress
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel

from flows.reconcile import settle_order
from flows.refunds import shop, transactions
from flows.refunds.cases import OrderId, Outcome, Result, reason_of
from flows.refunds.database import SHOP_RETRY
from flows.refunds.payments import Reply, payment_key, status_of
from flows.refunds.settlement import Settlement
from orchestrator import START, ConflictError, Context, Workflow, node

SIGNAL = "refund.settled"
OPEN = (Outcome.PENDING, Outcome.UNKNOWN)
_HOURS_BETWEEN_LOOKS = (1, 11, 12, *[24] * 29)  # The first come while the service still remembers the key.


class Settled(BaseModel):
    """The value of the signal, whose key is the order's id."""

    status: Literal["succeeded", "failed", "canceled"]
    refund_id: str | None = None


class OrderSettled(Settled):
    order_id: str


@node(retry_config=SHOP_RETRY, threaded=True)
def apply_signal(node_input: OrderSettled) -> None:
    _, found = transactions.read(node_input.order_id)
    settlement = Settlement(node_input.order_id, found.order.customer_id if isinstance(found, shop.Record) else None)
    settlement.apply_signal(Reply(status_of(node_input.status), node_input.refund_id, node_input.status))


@node
async def await_settlement(ctx: Context, node_input: OrderId) -> Result:
    """It also looks by itself, since the signal may be lost, or taken by another run for the same order."""
    signal: Settled | None = None
    for hours in _HOURS_BETWEEN_LOOKS:
        with suppress(TimeoutError):
            signal = await ctx.wait_for_signal(SIGNAL, node_input, schema=Settled, timeout=timedelta(hours=hours))
        try:
            if signal:
                await ctx.run_node(apply_signal, OrderSettled(order_id=node_input, **dict(signal)))
            signal, result = None, (await ctx.run_node(settle_order, node_input)).result
        except Exception as error:  # the shop is away, which says nothing of the refund
            result = Result(order_id=node_input, outcome=Outcome.UNKNOWN, amount_cents=None, reason=reason_of(error))
        if result.outcome not in OPEN:
            break
    return result


async def follow(ctx: Context, result: Result) -> None:
    """Leaves a pending refund to a run of its own, which is the same whoever finds it pending."""
    if result.outcome is Outcome.PENDING:
        run_id = f"settle-{payment_key(result.order_id)}-{result.refund_id or ctx.idempotency_key}"[:200]
        with suppress(ConflictError):  # it was followed before, and that run has been erased
            await ctx.start_run(settle_refund, result.order_id, run_id)


settle_refund = Workflow(
    name="settle_refund",
    description="Waits up to 30 days for the payment service to settle an order's pending refund.",
    edges=[(START, await_settlement)],
)
