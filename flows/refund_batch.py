"""Refunds for a batch of orders, as a dynamic parent."""

import asyncio
from itertools import count
from urllib.parse import quote

from flows.refund_preview import refund_batch_preview
from flows.refunds import ledger, rows, summary
from flows.refunds.cases import ONLY_RECORDED, Case, Outcome, Result, Stage, reason_of, sentences
from flows.refunds.checking import UNPAID, checked
from flows.refunds.display import REFUNDS
from flows.refunds.labels import label, labelled
from flows.refunds.limits import PAYS_APART, payments
from flows.refunds.nodes import PAYMENT_RETRY, pay, review, settled
from flows.refunds.rows import Ask, Rows
from flows.refunds.summary import Summary
from flows.settle_refund import follow
from orchestrator import START, Context, Workflow, node

AMOUNTS_UNREAD = "The rows' amounts were not read, since the run began on a version that refunds whole orders only"


class BatchResult(Summary):
    items: list[Result]


@node(retry_config=PAYMENT_RETRY, threaded=True, limits=[] if PAYS_APART else [payments])
def process_order(ctx: Context, node_input: str | Ask) -> Case:
    """Decides, and pays an automatic refund in the same task, unless payments have workers or a pace of their own."""
    order_id, ask = (node_input, None) if isinstance(node_input, str) else (node_input.order_id, node_input)
    label(ctx, order_id)
    case = ledger.open_case(order_id, ctx.idempotency_key, ask)
    pays = case.stage is Stage.AUTO_APPROVE and not PAYS_APART
    return labelled(ctx, settled(ctx, case) if pays else case)


@node
def conclude(ctx: Context, node_input: Result) -> Result:
    """Puts an outcome on record that none of the order's own steps gave."""
    label(ctx, node_input.order_id, outcome=node_input.outcome)
    return node_input


@node
async def refund_orders(ctx: Context, node_input: Rows) -> BatchResult:
    asks, reads_amounts = rows.asks(node_input), ctx.patched("amounts")
    results = await asyncio.gather(*(_refund(ctx, ask, reads_amounts) for ask in asks.values()))
    by_order = {result.order_id: result for result in results}
    # A version that read no amounts also took every order to be in dollars.
    doubtful = [result for result in results if result.outcome in UNPAID or not reads_amounts]
    if doubtful and ctx.patched("check_orders"):  # an older worker hands back a run that has passed this
        by_order |= {result.order_id: result for result in await _concluded(ctx, doubtful)}
    items = []
    for order_id in rows.order_ids(node_input):
        result = by_order[order_id]
        items.append(result)
        if result.outcome is Outcome.REFUNDED:
            caveat = ONLY_RECORDED if result.reason.endswith(ONLY_RECORDED) else ""
            reason = sentences("The order was refunded earlier in this batch", caveat)
            by_order[order_id] = result.model_copy(update={"outcome": Outcome.ALREADY_REFUNDED, "reason": reason})
    warnings = _warnings(items) + summary.row_warnings(node_input)
    if not reads_amounts and any(any(ask.rows) for ask in asks.values()):
        warnings.append(AMOUNTS_UNREAD)
    return BatchResult(items=items, warnings=warnings, **summary.add_up(items))


async def _refund(ctx: Context, ask: Ask, reads_amounts: bool) -> Result:
    order_id, key = ask.order_id, quote(ask.order_id, safe="")
    case: Case | None = None
    try:
        asked = ask if reads_amounts and any(ask.rows) else order_id
        case = await ctx.run_node(process_order, asked, run_id=f"order-{key}")
        if case.stage is Stage.AUTO_APPROVE:
            case = await ctx.run_node(pay, case, run_id=f"order-{key}")
        numbers = (str(number) if number > 1 else "" for number in count(1))
        while case.stage is Stage.MANUAL_REVIEW:
            again = next(numbers)
            case = await ctx.run_node(review, case, run_id=f"order{again}-{key}")
            if case.stage is Stage.APPROVED:
                case = await ctx.run_node(pay, case, run_id=f"reviewed{again}-{key}")
    except Exception as error:
        return Result(
            order_id=order_id,
            outcome=Outcome.FAILED,
            amount_cents=case.amount_cents if case else getattr(error, "amount_cents", None),
            reason=reason_of(error),
            currency=None,
            refund_id=getattr(error, "refund_id", None),
        )
    await follow(ctx, case.result())
    return case.result().model_copy(update={"order_id": order_id})


async def _concluded(ctx: Context, results: list[Result]) -> list[Result]:
    final = await checked(ctx, results)
    pairs = zip(results, final, strict=True)
    late = [new for old, new in pairs if old.outcome is Outcome.FAILED or new.outcome is not old.outcome]
    await asyncio.gather(*(ctx.run_node(conclude, result) for result in late), return_exceptions=True)
    for result in late:
        await follow(ctx, result)
    return final


def _warnings(items: list[Result]) -> list[str]:
    def of(outcome: Outcome) -> list[str]:
        return [item.order_id for item in items if item.outcome is outcome]

    return [
        *([ONLY_RECORDED] if any(item.reason.endswith(ONLY_RECORDED) for item in items) else []),
        *summary.warning("Refunds that may have been paid, for reconcile to settle", of(Outcome.UNKNOWN)),
        *summary.warning(
            "Refunds that are pending, for the service's signal or reconcile to settle", of(Outcome.PENDING)
        ),
    ]


refund_batch = Workflow(
    name="refund_batch",
    description="Decides and pays the refunds of many orders. An order that waits or fails holds up no other.",
    edges=[(START, refund_orders)],
    preview=refund_batch_preview.name,
    display=REFUNDS,
)
