"""One order on its way from the policy's decision to an outcome."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import BaseModel, Field, StringConstraints

from flows.refunds import policy
from flows.refunds.policy import Decision, Facts
from flows.refunds.shop import Order

OrderId = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), Field(coerce_numbers_to_str=True)]


class Stage(StrEnum):
    """Where a case stands, which is also the route that the graph takes from there."""

    AUTO_APPROVE = "AUTO_APPROVE"
    MANUAL_REVIEW = "MANUAL_REVIEW"
    APPROVED = "APPROVED"
    CLOSED = "CLOSED"


class Outcome(StrEnum):
    REFUNDED = "refunded"
    DENIED = "denied"
    ALREADY_REFUNDED = "already_refunded"
    FAILED = "failed"


class Result(BaseModel):
    order_id: str
    outcome: Outcome
    amount_cents: int | None
    reason: str


class Case(BaseModel):
    facts: Facts
    customer_id: str | None
    amount_cents: int
    stage: Stage = Stage.MANUAL_REVIEW
    outcome: Outcome | None = None
    reason: str = ""

    @classmethod
    def open(cls, order: Order, chargeback_open: bool, prior_refunds: int) -> Self:
        facts = Facts(
            order_id=order.order_id,
            amount_usd=policy.dollars(order.amount_cents),
            placed_days_ago=order.placed_days_ago,
            chargeback_open=chargeback_open,
            prior_refunds_12mo=prior_refunds,
        )
        case = cls(facts=facts, customer_id=order.customer_id, amount_cents=order.amount_cents)
        return case.decided() if order.refunded_cents is None else case.already_refunded()

    @property
    def order_id(self) -> str:
        return self.facts.order_id

    def decided(self, **newer_facts: object) -> Self:
        case = self.model_copy(update={"facts": self.facts.model_copy(update=newer_facts)})
        decision, reason = policy.decide(case.facts)
        return case.closed(Outcome.DENIED, reason) if decision is Decision.DENY else case.at(Stage(decision), reason)

    def at(self, stage: Stage, reason: str) -> Self:
        return self.model_copy(update={"stage": stage, "reason": reason})

    def closed(self, outcome: Outcome, reason: str) -> Self:
        return self.model_copy(update={"stage": Stage.CLOSED, "outcome": outcome, "reason": reason})

    def already_refunded(self) -> Self:
        return self.closed(Outcome.ALREADY_REFUNDED, "The order was refunded before")

    def result(self) -> Result:
        assert self.outcome is not None, "only a closed case has a result"
        return Result(order_id=self.order_id, outcome=self.outcome, amount_cents=self.amount_cents, reason=self.reason)
