"""Review and payment: the nodes that the refund flows share. Each routes by the stage that it reaches."""

import asyncio

from pydantic import BaseModel, ConfigDict

from flows.refunds import attempts, ledger, money, policy, questions
from flows.refunds.cases import Case, Doubt, Interruption, Outcome, Result, Stage, sentences
from flows.refunds.database import PASSING_ERRORS
from flows.refunds.labels import label, labelled
from flows.refunds.limits import REFUND_LIMITS
from flows.refunds.payments import PaymentUnavailableError
from flows.refunds.questions import EXPIRED, Answer, Finding
from flows.refunds.settings import settings
from orchestrator import Context, NodeTimeoutError, RequestInput, RetryConfig, node

PAYMENT_RETRY = RetryConfig(
    max_attempts=settings.payments_max_attempts,
    initial_delay=0.25,
    exceptions=[PaymentUnavailableError, *PASSING_ERRORS],
)
NOBODY_ANSWERED = f"Nobody said within {policy.REVIEW_TIMEOUT.days} days whether an earlier attempt paid"


class Question(BaseModel):
    case: Case
    role: str | None


class Verdict(BaseModel):
    """The answer to a review that offers no lower amount. Open runs hold such reviews."""

    model_config = ConfigDict(extra="forbid")

    approve: bool
    note: str = ""


@node(threaded=True)
def ask_reviewer(node_input: Question) -> RequestInput:
    return questions.approval(node_input.case, node_input.role)


@node(threaded=True)
def ask_whether_paid(ctx: Context, node_input: Doubt) -> RequestInput:
    label(ctx, node_input.order_id)
    return questions.whether_paid(node_input)


@node
async def review(ctx: Context, node_input: Case) -> Case:
    """Puts to people what the case needs of them: approvals, or whether an earlier attempt paid."""
    labelled(ctx, node_input)
    if node_input.interruption:
        return routed(ctx, await _clarified(ctx, node_input, node_input.interruption))
    return routed(ctx, await _reviewed(ctx, node_input))


@node(retry_config=PAYMENT_RETRY, queue=settings.payments_queue, threaded=True, limits=REFUND_LIMITS)
def pay(ctx: Context, node_input: Case) -> Case:
    case = routed(ctx, settled(ctx, node_input))
    if case.outcome is Outcome.PENDING:
        ctx.route = [case.stage.value, Outcome.PENDING.value]
    return case


def settled(ctx: Context, case: Case) -> Case:
    """For a node with `PAYMENT_RETRY`."""
    return ledger.settle(labelled(ctx, case), ctx.idempotency_key, last_attempt=is_last_attempt(ctx))


def is_last_attempt(ctx: Context) -> bool:
    return ctx.attempt_count >= (PAYMENT_RETRY.max_attempts or 0)


def routed(ctx: Context, case: Case) -> Case:
    ctx.route = case.stage.value
    return labelled(ctx, case)


async def answered(ctx: Context, doubt: Doubt, run_id: str | None = None) -> Doubt | None:
    """The doubt with a person's answer, or None if nobody gave one in time."""
    try:
        finding = Finding.model_validate(await ctx.run_node(ask_whether_paid, doubt, run_id=run_id))
    except NodeTimeoutError:
        return None
    return doubt.model_copy(update={"paid": finding.paid, "refund_id": finding.refund_id.strip() or None})


async def _clarified(ctx: Context, case: Case, interruption: Interruption) -> Case:
    if doubt := await answered(ctx, interruption.doubt):
        return case.interrupted(Stage.APPROVED, interruption.model_copy(update={"doubt": doubt}))
    earlier = interruption.doubt.model_dump(include={"order_id", "amount_cents", "currency"})
    return case.ended(Result(**earlier, outcome=Outcome.UNKNOWN, reason=sentences(NOBODY_ANSWERED, attempts.UNKNOWN)))


async def _reviewed(ctx: Context, case: Case) -> Case:
    """Asks everyone at once. The first refusal denies, and withdraws the requests that are still open."""
    amount = money.amount(case.amount_cents, case.currency)
    asked = [asyncio.create_task(_ask(ctx, case, role)) for role in policy.reviewers(amount, case.currency)]
    notes = []
    try:
        for next_answer in asyncio.as_completed(asked):
            answer = await next_answer
            if not answer.approve:
                reason = EXPIRED if answer.note == EXPIRED else _noted("Refused in review", [answer.note])
                return case.closed(Outcome.DENIED, reason)
            notes.append(answer.note)
            amount = min(amount, answer.amount or amount)
    finally:
        for task in asked:
            task.cancel()
    cents = money.cents(amount, case.currency)
    assert cents is not None, "the answer's model has checked the decimals"
    if cents == case.amount_cents:
        return case.at(Stage.APPROVED, _noted("Approved in review", notes))
    return case.of(cents).at(Stage.APPROVED, _noted(f"Approved in review, for less than {case.amount_shown}", notes))


async def _ask(ctx: Context, case: Case, role: str | None) -> Answer:
    answer = await ctx.run_node(ask_reviewer, Question(case=case, role=role), run_id=role or "reviewer")
    return Answer.model_validate(dict(answer))


def _noted(reason: str, notes: list[str]) -> str:
    return f"{reason}: {'; '.join(filter(None, notes))}" if any(notes) else reason
