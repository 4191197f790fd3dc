from decimal import Decimal

import pytest

from flows.refunds import policy


def facts(amount, age=1, chargeback=False, prior=0):
    return policy.Facts(
        order_id="1", amount_usd=amount, placed_days_ago=age, chargeback_open=chargeback, prior_refunds_12mo=prior
    )


@pytest.mark.parametrize(
    ("case", "decision"),
    [
        (facts("49.99", age=30, prior=2), "AUTO_APPROVE"),
        (facts("50.00"), "MANUAL_REVIEW"),
        (facts("1", prior=3), "MANUAL_REVIEW"),
        (facts("1", age=31), "DENY"),
        (facts("1", chargeback=True), "DENY"),
        (facts("9000", age=31, prior=9), "DENY"),
    ],
)
def test_each_threshold(case, decision):
    assert policy.decide(case).decision == decision


def test_two_people_are_needed_only_above_5000():
    assert policy.reviewers(facts("5000.00")) == (None,)
    assert policy.reviewers(facts("5000.01")) == ("finance", "manager")


def test_cents_become_exact_dollars():
    assert (policy.dollars(4999), str(policy.dollars(500000))) == (Decimal("49.99"), "5000.00")
