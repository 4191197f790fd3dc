"""How fast, and how much in a day, money may leave."""

import datetime as dt

from flows.refunds import money
from flows.refunds.cases import Case
from flows.refunds.settings import settings
from orchestrator import Limit


def currency_of(case: Case) -> str:
    return case.currency


def percent_of_budget(case: Case) -> float:
    """One limit serves all currencies, though each has a budget of its own."""
    budget = settings.payments_daily_budget.get(case.currency)
    return float(100 * money.amount(case.amount_cents, case.currency) / budget) if budget else 0


# Half a payment cannot begin, so a rate of 0.5 is one in 2 s.
_rate = settings.payments_rate
payments = Limit(
    "payments", rate=_rate and max(_rate, 1), per=max(1 / (_rate or 1), 1), concurrency=settings.payments_concurrency
)
REFUND_LIMITS = [payments]
if settings.payments_daily_budget:
    _day = dt.timedelta(days=1)
    REFUND_LIMITS.append(Limit("daily_budget_percent", rate=100, per=_day, key=currency_of, cost=percent_of_budget))

PAYS_APART = bool(settings.payments_queue or _rate or settings.payments_concurrency or settings.payments_daily_budget)
"""Whether only the node `pay` pays. Otherwise a batch decides and pays an order in one task."""
