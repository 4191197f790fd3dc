"""The labels by which an order is found: `order`, `customer` and, once it has one, `outcome`."""

import contextlib

from flows.refunds.cases import Case, Outcome
from orchestrator import Context, LimitError, WorkflowDataError


def label(ctx: Context, order_id: str, customer_id: str | None = None, outcome: Outcome | None = None) -> None:
    for name, value in (("order", order_id), ("customer", customer_id), ("outcome", outcome and outcome.value)):
        # An id that is too long to be a label, or is not one line, must not cost the customer the refund.
        with contextlib.suppress(LimitError, WorkflowDataError):
            if value:
                ctx.label(**{name: value})


def labelled(ctx: Context, case: Case) -> Case:
    label(ctx, case.order_id, case.customer_id, case.outcome)
    return case
