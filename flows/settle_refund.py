"""Follows one pending refund until the payment service says how it ended."""

from contextlib import suppress
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel

from flows.reconcile import settle_order
from flows.refunds import rounds, shop
from flows.refunds.cases import OrderId, Outcome, Result
from flows.refunds.database import SHOP_RETRY
from flows.refunds.payments import Reply, payment_key, status_of
from flows.refunds.settlement import Settlement
from orchestrator import START, ConflictError, Context, Workflow, node

SIGNAL = "refund.settled"
OPEN = (Outcome.PENDING, Outcome.UNKNOWN)
_LOOK_EVERY, _MOST_LOOKS = timedelta(days=1), 30


class Word(BaseModel):
    """The value of the signal, whose key is the order's id."""

    status: Literal["succeeded", "failed", "canceled"]
    refund_id: str | None = None


class Heard(BaseModel):
    order_id: str
    word: Word


@node(retry_config=SHOP_RETRY, threaded=True)
def take_word(node_input: Heard) -> None:
    _, found = rounds.read(node_input.order_id)
    settlement = Settlement(node_input.order_id, found.order.customer_id if isinstance(found, shop.Record) else None)
    word = node_input.word
    settlement.hear(Reply(status_of(word.status), word.refund_id, word.status))


@node
async def await_settlement(ctx: Context, node_input: OrderId) -> Result:
    """It also looks once a day, since the signal may be lost, or taken by another run for the same order."""
    word: Word | None = None
    for _ in range(_MOST_LOOKS):
        with suppress(TimeoutError):
            word = await ctx.wait_for_signal(SIGNAL, node_input, schema=Word, timeout=_LOOK_EVERY)
        try:
            if word:
                await ctx.run_node(take_word, Heard(order_id=node_input, word=word))
            word, result = None, (await ctx.run_node(settle_order, node_input)).result
        except Exception as error:  # the shop is away, which says nothing of the refund
            reason = str(error).partition("\n")[0] or type(error).__name__
            result = Result(order_id=node_input, outcome=Outcome.UNKNOWN, amount_cents=None, reason=reason)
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
