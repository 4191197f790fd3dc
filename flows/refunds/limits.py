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


# A rate of 2.5 a second is one payment in 0.4 s, since half a payment cannot begin.
_rate, _whole = settings.payments_rate, (settings.payments_rate or 1) % 1 == 0
payments = Limit(
    "payments",
    rate=_rate if _whole else 1,
    per=1 if _whole or not _rate else max(1 / _rate, 0.001),
    concurrency=settings.payments_concurrency,
)
REFUND_LIMITS = [payments]
if settings.payments_daily_budget:
    _day = dt.timedelta(days=1)
    REFUND_LIMITS.append(Limit("daily_budget_percent", rate=100, per=_day, key=currency_of, cost=percent_of_budget))

PAYS_APART = bool(settings.payments_queue or _rate or settings.payments_concurrency or settings.payments_daily_budget)
"""Whether only the node `pay` pays. Otherwise a batch decides and pays an order in one task."""
