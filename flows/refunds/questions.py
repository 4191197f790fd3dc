"""What people are asked about a refund, and what they may answer."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from flows.refunds import money, payments, policy
from flows.refunds.cases import ONLY_RECORDED, Case, Doubt
from flows.refunds.settings import settings
from flows.refunds.settlement import has_service
from orchestrator import RequestInput

EXPIRED = f"The review was not answered within {policy.REVIEW_TIMEOUT.days} days"


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelled amount must not approve the whole

    approve: bool
    amount: Decimal | None = Field(None, gt=0, decimal_places=3)
    note: str = ""


# A schema cannot count a number's decimals, and a validator must belong to a module-level model.
class TwoDecimalsAnswer(Answer):
    amount: Decimal | None = Field(None, gt=0, decimal_places=2)


class WholeAnswer(Answer):
    amount: Decimal | None = Field(None, gt=0, decimal_places=0)


class Finding(BaseModel):
    model_config = ConfigDict(extra="forbid")

    paid: bool = Field(description="If it was not, the order may be paid again. Leave this open while it is pending")
    refund_id: str = Field("", description="The payment service's id of the refund, if it was paid")


def approval(case: Case, role: str | None) -> RequestInput:
    in_dollars, whole = case.currency == money.USD, money.show(case.order_cents, case.currency)
    part = "" if case.amount_cents == case.order_cents else f" of {whole}"
    return RequestInput(
        message=f"Refund {case.amount_shown}{part} for order {case.order_id}?" + (f" ({role})" if role else ""),
        payload={
            **case.facts.model_dump(mode="json", exclude=None if in_dollars else {"amount_usd"}),
            "amount_cents": case.amount_cents,
            "currency": case.currency,
            "customer_id": case.customer_id,
            "reason": case.reason,
            **({"two_people": policy.why_two_people(case.currency)} if role else {}),
            **({} if has_service() else {"payment": ONLY_RECORDED}),
        },
        response_schema=_answer_to(case),
        roles=[role] if role else [],
        separate=f"refund {case.order_id}{'' if in_dollars else f' in {case.currency}'}" if role else None,
        exclude_starter=settings.refund_exclude_starter,
        policy_version=policy.VERSION,
        timeout=policy.REVIEW_TIMEOUT.total_seconds(),
        default={"approve": False, "note": EXPIRED},
    )


def whether_paid(doubt: Doubt) -> RequestInput:
    """It has no default: silence is neither answer."""
    role = policy.reviewers(money.amount(doubt.amount_cents, doubt.currency), doubt.currency)[0]
    return RequestInput(
        message=f"Was the refund of {money.show(doubt.amount_cents, doubt.currency)} for order {doubt.order_id} paid? "
        f"It was sent on {doubt.sent_on} and cannot be looked up. Check the payment service's own records.",
        payload={
            **doubt.model_dump(include={"order_id", "amount_cents", "currency", "sent_on"}),
            "idempotency_key": payments.payment_key(doubt.order_id),
        },
        response_schema=Finding,
        roles=[role] if role else [],
        exclude_starter=settings.refund_exclude_starter,
        timeout=policy.REVIEW_TIMEOUT.total_seconds(),
    )


def _answer_to(case: Case) -> Any:
    """The schema has this case's limit, so that a higher amount is refused as it is sent."""
    model = {0: WholeAnswer, 2: TwoDecimalsAnswer}.get(money.DECIMALS[case.currency], Answer)
    number = {"type": "number", "exclusiveMinimum": 0, "maximum": float(money.amount(case.amount_cents, case.currency))}
    text = {"type": "string", "pattern": r"^[0-9]+(\.[0-9]*)?$"}
    hint = f"To approve less than {case.amount_shown}, in {case.currency}"
    schema = Answer.model_json_schema()
    schema["properties"]["amount"] = {"anyOf": [number, text, {"type": "null"}], "title": "Amount", "description": hint}
    return Annotated[model, WithJsonSchema(schema)]
