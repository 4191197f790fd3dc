"""Who gets a refund. Change VERSION with any threshold: it is recorded with each review."""

from datetime import timedelta
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from pydantic import BaseModel, Field

from flows.refunds.money import USD


class Thresholds(NamedTuple):
    auto_approve_under: Decimal
    two_people_above: Decimal


VERSION = "1"
THRESHOLDS = {USD: Thresholds(Decimal("50.00"), Decimal("5000.00"))}  # two people review any other currency
MAX_AGE_DAYS = 30
AUTO_APPROVE_UNDER_REFUNDS = 3
HISTORY = timedelta(days=365)
TWO_PEOPLE_ROLES = ("finance", "manager")
REVIEW_TIMEOUT = timedelta(days=7)
AUTOMATIC = "Approved automatically"


class Decision(StrEnum):
    DENY = "DENY"
    AUTO_APPROVE = "AUTO_APPROVE"
    MANUAL_REVIEW = "MANUAL_REVIEW"


class Facts(BaseModel):
    order_id: str = Field(min_length=1, coerce_numbers_to_str=True)
    amount_usd: Decimal = Field(ge=0)
    placed_days_ago: int = Field(ge=0)
    chargeback_open: bool
    prior_refunds_12mo: int = Field(ge=0)


class Ruling(NamedTuple):
    decision: Decision
    reason: str


def decide(facts: Facts, currency: str = USD) -> Ruling:
    """`facts.amount_usd` is read as an amount in `currency`. Files and open runs know the field by that name."""
    if facts.chargeback_open:
        return Ruling(Decision.DENY, "A chargeback is open")
    if facts.placed_days_ago > MAX_AGE_DAYS:
        return Ruling(Decision.DENY, f"The order is more than {MAX_AGE_DAYS} days old")
    if currency not in THRESHOLDS:
        return Ruling(Decision.MANUAL_REVIEW, f"The policy has no thresholds for {currency}")
    if facts.amount_usd >= (limit := THRESHOLDS[currency].auto_approve_under):
        return Ruling(Decision.MANUAL_REVIEW, f"The amount is {limit} or more")
    if facts.prior_refunds_12mo >= AUTO_APPROVE_UNDER_REFUNDS:
        return Ruling(Decision.MANUAL_REVIEW, f"The customer had {facts.prior_refunds_12mo} refunds in 12 months")
    return Ruling(Decision.AUTO_APPROVE, AUTOMATIC)


def reviewers(amount: Decimal, currency: str = USD) -> tuple[str | None, ...]:
    """The role of each person who must approve; None stands for any reviewer."""
    one_is_enough = currency in THRESHOLDS and amount <= THRESHOLDS[currency].two_people_above
    return (None,) if one_is_enough else TWO_PEOPLE_ROLES


def why_two_people(currency: str) -> str:
    limit = THRESHOLDS.get(currency)
    cause = f"the amount is above {limit.two_people_above:,} {currency}" if limit else f"the amount is in {currency}"
    return f"Both {' and '.join(TWO_PEOPLE_ROLES)} must approve, since {cause}"
