"""Settles pending and unknown refunds, and compares the ledger with the payment service."""

import asyncio
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field

from flows.refunds import attempts, comparison, money, shop, summary, transactions
from flows.refunds.cases import Doubt, Outcome, Result, reason_of, sentences
from flows.refunds.comparison import Difference
from flows.refunds.database import SHOP_RETRY, reading
from flows.refunds.display import REFUNDS
from flows.refunds.labels import label
from flows.refunds.limits import payments
from flows.refunds.nodes import PAYMENT_RETRY, answered, is_last_attempt
from flows.refunds.payments import PaymentUnavailableError
from flows.refunds.settings import settings
from flows.refunds.settlement import Settlement, has_service
from flows.refunds.summary import Summary
from orchestrator import START, Context, Workflow, node

NEEDS_A_PERSON = 'Only a person can find out whether it was paid. Run reconcile with {"ask": true}'
NOT_ENDED = "Its run is still paying, or was cancelled. To finish a cancelled payment, submit the order again"


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ask: bool = Field(False, description="Ask people about what cannot be looked up, and wait for them")
    days: int = Field(30, ge=1, le=3650, description="How far back the ledger is compared with the service")


class Progress(BaseModel):
    result: Result
    doubt: Doubt | None = None


class Reconciliation(Summary):
    items: list[Result]
    differences: list[Difference]


@node(retry_config=SHOP_RETRY, threaded=True)
def list_unsettled() -> list[str]:
    with reading() as connection:
        return attempts.unsettled(connection)


@node(retry_config=PAYMENT_RETRY, queue=settings.payments_queue, threaded=True, limits=[payments])
def settle_order(ctx: Context, node_input: str | Doubt) -> Progress:
    """Takes an order's id, or a doubt that a person has answered."""
    order_id = node_input if isinstance(node_input, str) else node_input.order_id
    label(ctx, order_id)
    history, found = transactions.read(order_id)
    record = found if isinstance(found, shop.Record) else None  # the payment stands, whatever has become of its order
    currency = record.order.currency if record else money.USD
    settlement = Settlement(order_id, record.order.customer_id if record else None)
    settlement.history, before, advice = history, history.result(currency), ""
    try:
        if isinstance(node_input, Doubt):
            settlement.resolve(node_input)
        else:
            advice = _inquire(settlement, may_pay=record is not None and not record.chargeback_open)
    except PaymentUnavailableError as error:
        if not is_last_attempt(ctx):
            raise
        advice = str(error)
    result = _result(settlement, before, currency, advice)
    label(ctx, order_id, record.order.customer_id if record else None, result.outcome)
    return Progress(result=result, doubt=settlement.doubt(currency) if advice == NEEDS_A_PERSON else None)


@node(retry_config=PAYMENT_RETRY, queue=settings.payments_queue, threaded=True)
def compare_ledger(node_input: int) -> list[Difference] | str:
    """The differences, or why nothing can be compared."""
    if settings.stripe_api_key:
        return comparison.differences(days=node_input)
    if has_service():
        return "The service at PAYMENTS_URL cannot list its refunds"
    return "No payment service is set, so refunds are only recorded"


@node
async def reconcile_refunds(ctx: Context, node_input: Options | None = None) -> Reconciliation:
    options = node_input or Options()
    order_ids = await ctx.run_node(list_unsettled)
    items = await asyncio.gather(*(_settle(ctx, order_id, options.ask) for order_id in order_ids))
    left = (item.order_id for item in items if item.outcome is Outcome.UNKNOWN)
    warnings = summary.warning("Refunds that are still unknown", left)
    try:
        compared = await ctx.run_node(compare_ledger, options.days)
    except Exception as error:
        compared = reason_of(error)
    if isinstance(compared, str):
        compared, warnings = [], [*warnings, f"The ledger was not compared with the payment service. {compared}"]
    differing = (each.order_id or str(each.refund_id) for each in compared)
    warnings += summary.warning("Refunds on which the ledger and the payment service differ", differing)
    return Reconciliation(items=items, differences=compared, warnings=warnings, **summary.add_up(items))


async def _settle(ctx: Context, order_id: str, ask: bool) -> Result:
    key = quote(order_id, safe="")
    try:
        progress = await ctx.run_node(settle_order, order_id, run_id=f"order-{key}")
        if ask and progress.doubt and (doubt := await answered(ctx, progress.doubt, f"order-{key}")):
            progress = await ctx.run_node(settle_order, doubt, run_id=f"answered-{key}")
    except Exception as error:
        reason = reason_of(error)
        return Result(order_id=order_id, outcome=Outcome.UNKNOWN, amount_cents=None, currency=None, reason=reason)
    return progress.result


def _inquire(settlement: Settlement, may_pay: bool) -> str:
    """Asks the service, and gives advice for the case that the refund stays open."""
    could_ask = settlement.look_up()
    history = settlement.history
    if not history.open or (could_ask and history.pending):
        return ""
    if not settlement.can_repeat:
        return "" if could_ask else NEEDS_A_PERSON
    # A repeat pays if the first post did not. So it is only for a run that tried to its end, not a cancelled one.
    ended = history.pending or next((attempt for attempt in history.open if attempt.outcome), None)
    if ended is None:
        return NOT_ENDED
    if not (history.pending or may_pay):
        return "It is not posted again, since the order has a chargeback or its record is gone"
    settlement.post(ended, is_first=False)
    return ""


def _result(settlement: Settlement, before: Result | None, currency: str, advice: str) -> Result:
    history = settlement.history
    result = history.result(currency)
    if result is None:
        unpaid = before or Result(order_id=history.order_id, outcome=Outcome.FAILED, amount_cents=None, reason="")
        reason = sentences(settlement.trouble, "No money moved. To pay the order, submit it again")
        return unpaid.model_copy(update={"outcome": Outcome.FAILED, "reason": reason})
    if result.outcome is Outcome.ALREADY_REFUNDED:
        return result.model_copy(update={"outcome": Outcome.REFUNDED, "reason": "It was paid, and is in the ledger"})
    state = "It is still pending" if history.pending else "It may have been paid"
    return result.model_copy(update={"reason": sentences(state, settlement.trouble, advice)})


reconcile = Workflow(
    name="reconcile",
    description="Settles pending and unknown refunds, and reports where the ledger and the payment service differ.",
    display=REFUNDS,
    edges=[(START, reconcile_refunds)],
)
