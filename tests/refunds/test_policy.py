from decimal import Decimal

import pytest

from flows.refunds import money, policy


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
    assert policy.reviewers(Decimal("5000.00")) == (None,)
    assert policy.reviewers(Decimal("5000.01")) == ("finance", "manager")


def test_a_currency_without_thresholds_always_takes_two_people():
    assert policy.decide(facts("0.01"), "EUR").decision == "MANUAL_REVIEW"
    assert policy.reviewers(Decimal("0.01"), "EUR") == ("finance", "manager")


def test_a_currency_has_thresholds_of_its_own(monkeypatch):
    monkeypatch.setitem(policy.THRESHOLDS, "JPY", policy.Thresholds(Decimal(7000), Decimal(700_000)))
    assert [policy.decide(facts(yen), "JPY").decision for yen in (6999, 7000)] == ["AUTO_APPROVE", "MANUAL_REVIEW"]
    assert policy.reviewers(Decimal(700_000), "JPY") == (None,)


@pytest.mark.parametrize(
    ("currency", "shown"),
    [
        ("USD", "1,200.05 USD"),
        ("JPY", "¥120,005"),
        ("EUR", "€1,200.05"),
        ("CAD", "CA$1,200.05"),
        ("KWD", "120.005 KWD"),
        ("HUF", "1,200.05 HUF"),
    ],
)
def test_minor_units_are_those_of_iso_4217(currency, shown):
    assert money.show(120_005, currency) == shown
    assert money.cents(money.amount(120_005, currency), currency) == 120_005
