"""`failed` and `denied` say that no money moved, which only the shop knows.

A node may die after it has paid, and neither the policy nor a reviewer sees a payment that an earlier run left open.
"""

from flows.refunds import attempts, shop
from flows.refunds.cases import Outcome, Result, sentences
from flows.refunds.database import SHOP_RETRY, reading
from orchestrator import Context, node

UNPAID = (Outcome.FAILED, Outcome.DENIED)


def corrected(result: Result, moved: Result | None) -> Result | None:
    """What replaces the result, given what the shop has of the order's payments. None if it stands."""
    if moved is None or result.outcome not in UNPAID:
        return None
    if result.outcome is Outcome.DENIED and moved.outcome is Outcome.ALREADY_REFUNDED:
        return None
    return moved.model_copy(update={"reason": sentences(result.reason, moved.reason)})


@node(retry_config=SHOP_RETRY, threaded=True)
def check_orders(node_input: list[str]) -> dict[str, tuple[str | None, Result | None]]:
    """Each order's currency, and its result if money has moved or may have."""
    with reading() as connection:
        records, histories = shop.records(connection, node_input), attempts.read_many(connection, node_input)
    currencies = {id: record.order.currency for id, record in records.items() if isinstance(record, shop.Record)}
    return {id: (currencies.get(id), histories[id].result(currencies.get(id))) for id in node_input}


async def checked(ctx: Context, results: list[Result]) -> list[Result]:
    try:
        found = await ctx.run_node(check_orders, [result.order_id for result in results])
    except Exception:
        return [_in_doubt(result) if result.outcome is Outcome.FAILED else result for result in results]
    answers = []
    for result in results:
        currency, moved = found[result.order_id]
        answers.append(corrected(result, moved) or result.model_copy(update={"currency": currency or result.currency}))
    return answers


def _in_doubt(result: Result) -> Result:
    reason = sentences(result.reason, "The shop could not be asked whether a payment had begun")
    return result.model_copy(update={"outcome": Outcome.UNKNOWN, "reason": reason})
