"""One order on its way from the policy's decision to an outcome.

Open runs hold these classes, so their names stay and a new field needs a default. What an older worker must not
overlook goes into a class of its own: a worker hands back what it cannot load, whereas it drops an unknown field.
"""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import BaseModel, Field, StringConstraints

from flows.refunds import money, policy
from flows.refunds.policy import Decision, Facts
from flows.refunds.shop import Order

OrderId = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), Field(coerce_numbers_to_str=True)]
ONLY_RECORDED = "Only recorded: no payment service is set, so no money moves"
REFUNDED_BEFORE = "The order was refunded before"


class Stage(StrEnum):
    """Where a case stands, which is also the route that the graph takes from there."""

    AUTO_APPROVE = "AUTO_APPROVE"
    MANUAL_REVIEW = "MANUAL_REVIEW"
    APPROVED = "APPROVED"
    CLOSED = "CLOSED"


class Outcome(StrEnum):
    REFUNDED = "refunded"
    PENDING = "pending"
    UNKNOWN = "unknown"
    DENIED = "denied"
    ALREADY_REFUNDED = "already_refunded"
    FAILED = "failed"


class Result(BaseModel):
    order_id: str
    outcome: Outcome
    amount_cents: int | None
    reason: str
    currency: str | None = money.USD
    refund_id: str | None = None


class Terms(BaseModel):
    """Of a refund that is not the whole of an order in US dollars."""

    currency: str
    order_cents: int


class Doubt(BaseModel):
    """Earlier attempts of which only a person can find out whether they paid."""

    attempts: list[str]
    order_id: str
    amount_cents: int
    currency: str
    sent_on: str
    paid: bool | None = None
    refund_id: str | None = None


class Interruption(BaseModel):
    """A doubt that has stopped a payment, and the stage to go on from."""

    doubt: Doubt
    stage: Stage


class Case(BaseModel):
    facts: Facts
    customer_id: str | None
    amount_cents: int
    stage: Stage = Stage.MANUAL_REVIEW
    outcome: Outcome | None = None
    reason: str = ""
    terms: Terms | None = None
    interruption: Interruption | None = None
    refund_id: str | None = None  # only of a closed case

    @classmethod
    def open(cls, order: Order, chargeback_open: bool, prior_refunds: int, cents: int | None = None) -> Self:
        facts = Facts(
            order_id=order.order_id,
            amount_usd=0,
            placed_days_ago=order.placed_days_ago,
            chargeback_open=chargeback_open,
            prior_refunds_12mo=prior_refunds,
        )
        terms = Terms(currency=order.currency, order_cents=order.amount_cents)
        case = cls(facts=facts, customer_id=order.customer_id, amount_cents=order.amount_cents, terms=terms)
        if order.refunded_cents is not None:
            return case.of(order.refunded_cents or order.amount_cents).closed(Outcome.ALREADY_REFUNDED, REFUNDED_BEFORE)
        return case.of(order.amount_cents if cents is None else cents).decided()

    @property
    def order_id(self) -> str:
        return self.facts.order_id

    @property
    def currency(self) -> str:
        return self.terms.currency if self.terms else money.USD

    @property
    def order_cents(self) -> int:
        return self.terms.order_cents if self.terms else self.amount_cents

    @property
    def amount_shown(self) -> str:
        return money.show(self.amount_cents, self.currency)

    def of(self, cents: int, currency: str | None = None) -> Self:
        """The same case for another amount."""
        currency = currency or self.currency
        is_plain = (cents, currency) == (self.order_cents, money.USD)
        terms = None if is_plain else Terms(currency=currency, order_cents=self.order_cents)
        facts = self.facts.model_copy(update={"amount_usd": money.amount(cents, currency)})
        return self.model_copy(update={"amount_cents": cents, "terms": terms, "facts": facts})

    def decided(self, **newer_facts: object) -> Self:
        case = self.model_copy(update={"facts": self.facts.model_copy(update=newer_facts)})
        decision, reason = policy.decide(case.facts, case.currency)
        return case.closed(Outcome.DENIED, reason) if decision is Decision.DENY else case.at(Stage(decision), reason)

    def at(self, stage: Stage, reason: str) -> Self:
        return self.model_copy(update={"stage": stage, "outcome": None, "reason": reason})

    def interrupted(self, stage: Stage, by: Interruption | None) -> Self:
        return self.model_copy(update={"stage": stage, "interruption": by})

    def closed(self, outcome: Outcome, reason: str) -> Self:
        return self.model_copy(update={"stage": Stage.CLOSED, "outcome": outcome, "reason": reason})

    def ended(self, result: Result) -> Self:
        """Closed with what became of the payment, which may be an earlier one of another amount."""
        case = self.of(result.amount_cents or self.amount_cents, result.currency)
        return case.closed(result.outcome, result.reason).model_copy(update={"refund_id": result.refund_id})

    def result(self) -> Result:
        assert self.outcome is not None, "only a closed case has a result"
        return Result(
            order_id=self.order_id,
            outcome=self.outcome,
            amount_cents=self.amount_cents,
            reason=self.reason,
            currency=self.currency,
            refund_id=self.refund_id,
        )


def sentences(*parts: str) -> str:
    return ". ".join(filter(None, parts))


def reason_of(error: BaseException) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
