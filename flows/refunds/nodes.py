"""Review and payment: the nodes that `refund` and `refund_batch` share. Each routes by the stage that it reaches."""

import asyncio

from pydantic import BaseModel, ConfigDict
from sqlalchemy.exc import OperationalError

from flows.refunds import ledger, policy
from flows.refunds.cases import Case, Outcome, Stage
from flows.refunds.payments import PaymentUnavailableError
from flows.refunds.settings import settings
from orchestrator import Context, RequestInput, RetryConfig, node

EXPIRED = f"The review was not answered within {policy.REVIEW_TIMEOUT.days} days"
PAYMENT_RETRY = RetryConfig(
    max_attempts=settings.payments_max_attempts,
    initial_delay=0.25,
    exceptions=[PaymentUnavailableError, OperationalError],
)


class Question(BaseModel):
    case: Case
    role: str | None


class Verdict(BaseModel):
    model_config = ConfigDict(extra="forbid")  # an answer that names a smaller amount must not approve the whole

    approve: bool
    note: str = ""


@node
def ask_reviewer(node_input: Question) -> RequestInput:
    case, role = node_input.case, node_input.role
    return RequestInput(
        message=f"Refund {case.facts.amount_usd:,} USD for order {case.order_id}?" + (f" ({role})" if role else ""),
        payload={
            **case.facts.model_dump(mode="json"),
            "amount_cents": case.amount_cents,
            "customer_id": case.customer_id,
            "reason": case.reason,
        },
        response_schema=Verdict,
        roles=[role] if role else [],
        separate=f"refund {case.order_id}" if role else None,
        exclude_starter=settings.refund_exclude_starter,
        policy_version=policy.VERSION,
        timeout=policy.REVIEW_TIMEOUT.total_seconds(),
        default={"approve": False, "note": EXPIRED},
    )


@node
async def review(ctx: Context, node_input: Case) -> Case:
    """Asks everyone at once. The first refusal denies, and withdraws the requests that are still open."""
    asked = [asyncio.create_task(_ask(ctx, node_input, role)) for role in policy.reviewers(node_input.facts)]
    notes = []
    try:
        for answer in asyncio.as_completed(asked):
            verdict = await answer
            if not verdict.approve:
                reason = EXPIRED if verdict.note == EXPIRED else _noted("Refused in review", [verdict.note])
                return routed(ctx, node_input.closed(Outcome.DENIED, reason))
            notes.append(verdict.note)
    finally:
        for task in asked:
            task.cancel()
    return routed(ctx, node_input.at(Stage.APPROVED, _noted("Approved in review", notes)))


@node(retry_config=PAYMENT_RETRY, queue=settings.payments_queue)
def pay(ctx: Context, node_input: Case) -> Case:
    return routed(ctx, ledger.settle(node_input, payer=ctx.idempotency_key))


def routed(ctx: Context, case: Case) -> Case:
    ctx.route = case.stage.value
    return case


async def _ask(ctx: Context, case: Case, role: str | None) -> Verdict:
    answer = await ctx.run_node(ask_reviewer, Question(case=case, role=role), run_id=role or "reviewer")
    return Verdict.model_validate(answer)


def _noted(reason: str, notes: list[str]) -> str:
    return f"{reason}: {'; '.join(filter(None, notes))}" if any(notes) else reason
