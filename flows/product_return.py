"""A whole return: wait for the parcel, restock, refund, and take the goods out again if the refund fails."""

from datetime import timedelta

from pydantic import BaseModel

from flows.refunds import ledger, stock
from flows.refunds.cases import Case, OrderId, Outcome, Result, Stage, reason_of
from flows.refunds.checking import UNPAID, checked
from flows.refunds.database import SHOP_RETRY
from flows.refunds.labels import label, labelled
from flows.refunds.nodes import pay, review
from flows.refunds.payments import PaymentRefusedError
from flows.refunds.shop import OrderError
from flows.settle_refund import OPEN, await_settlement
from orchestrator import START, Context, Undo, Workflow, node

SIGNAL = "parcel.arrived"
PARCEL_DAYS = 14


class Parcel(BaseModel):
    """The value of the signal, whose key is the order's id."""

    grams: int | None = None


class NotRefundedError(Exception):
    """The goods were restocked, and then no money moved."""


@node(retry_config=SHOP_RETRY, threaded=True)
def decide_return(node_input: str) -> Case:
    return ledger.open_case(node_input)


@node(retry_config=SHOP_RETRY, threaded=True)
def unstock(node_input: Undo[str, None]) -> None:
    stock.take_out(node_input.idempotency_key)


@node(retry_config=SHOP_RETRY, threaded=True, undo=unstock)
def restock(ctx: Context, node_input: str) -> None:
    stock.put_back(node_input, ctx.idempotency_key)


@node
async def take_return(ctx: Context, node_input: OrderId) -> Result:
    """The policy decides first, so that the days in the post do not count against the customer."""
    label(ctx, node_input)
    case = labelled(ctx, await ctx.run_node(decide_return, node_input))
    if case.stage is Stage.CLOSED:
        return await _final(ctx, case.result())
    try:
        await ctx.wait_for_signal(SIGNAL, case.order_id, schema=Parcel, timeout=timedelta(days=PARCEL_DAYS))
    except TimeoutError:
        late = case.closed(Outcome.DENIED, f"The parcel did not arrive within {PARCEL_DAYS} days")
        return await _final(ctx, late.result())
    if case.stage is Stage.MANUAL_REVIEW and (case := await ctx.run_node(review, case)).stage is Stage.CLOSED:
        return await _final(ctx, case.result())
    await ctx.run_node(restock, case.order_id)
    result = await _refund(ctx, case)
    if result.outcome in OPEN:
        result = await ctx.run_node(await_settlement, case.order_id)
        label(ctx, case.order_id, outcome=result.outcome)
    if result.outcome in UNPAID:
        raise NotRefundedError(f"Order {case.order_id} was not refunded. {result.reason}")
    return result


async def _refund(ctx: Context, case: Case) -> Result:
    """Raises, and so has the restock undone, only where it is certain that no money moved."""
    try:
        while case.stage is not Stage.CLOSED:
            case = await ctx.run_node(review if case.stage is Stage.MANUAL_REVIEW else pay, case)
    except (PaymentRefusedError, OrderError):
        raise
    except Exception as error:
        case = case.closed(Outcome.FAILED, reason_of(error))
    return await _final(ctx, case.result())


async def _final(ctx: Context, result: Result) -> Result:
    if result.outcome in UNPAID:
        (result,) = await checked(ctx, [result])
    label(ctx, result.order_id, outcome=result.outcome)
    return result


product_return = Workflow(
    name="product_return",
    description="Waits for an order's parcel, restocks it and refunds it. A failed refund undoes the restock.",
    edges=[(START, take_return)],
)
