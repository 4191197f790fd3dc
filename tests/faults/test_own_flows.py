"""The flows that come with the project, with a crash at every commit."""

import contextlib
import sqlite3

import pytest

from flows.refunds.settings import settings
from orchestrator.testing import Harness
from tests.refunds.shops import Shop
from tests.support.payments import DROP, PaymentServer

YES, NO = {"approve": True}, {"approve": False}


@pytest.fixture
def h():
    with Harness("flows") as harness:
        yield harness


@pytest.fixture
def shop(tmp_path, monkeypatch):
    shop = Shop(f"sqlite:///{tmp_path}/shop.db").create_tables()
    monkeypatch.setattr(settings, "shop_database_url", shop.url)
    return shop


@pytest.fixture
def money_test(h, shop, tmp_path, monkeypatch):
    """Compares the ledger and what the payment service paid. Each order's first payment loses its reply."""
    with PaymentServer() as payments:
        monkeypatch.setattr(settings, "payments_url", payments.url)

        def reset():
            with contextlib.closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as database:
                for (table,) in database.execute("select name from sqlite_master where type = 'table'").fetchall():
                    if table not in ("orders", "chargebacks"):
                        database.execute(f"delete from {table}")
            payments.paid.clear()
            payments.script.update({id: [DROP] for (id,) in shop.sql("select order_id from orders")})

        def run(flow, input):
            report = h.crash_test(flow, input, reset=reset, observe=lambda: (shop.ledger(), dict(payments.paid)))
            assert not report.changes, report
            assert shop.ledger() == payments.paid
            return report

        yield run


def test_refund_with_two_approvers(h, shop, money_test):
    order = shop.order(600_000)
    h.will_answer(YES, to="finance", by="ana")
    h.will_answer(YES, to="manager", by="ben")
    report = money_test("refund", order)
    assert report.baseline.output["outcome"] == "refunded"
    assert "pay" in report.ran_again
    assert [list(keys.values()) for keys in shop.ledger().values()] == [[600_000]]


def test_refund_batch(h, shop, money_test):
    small, approved, refused = shop.orders([1000, 9000, 9500])
    h.will_answer(YES, to=approved)
    h.will_answer(NO, to=refused)
    report = money_test("refund_batch", [small, approved, refused, small, "unknown"])
    outcomes = [item["outcome"] for item in report.baseline.output["items"]]
    assert outcomes == ["refunded", "refunded", "denied", "already_refunded", "failed"]
    assert shop.ledger().keys() == {small, approved}


def test_investigate(h, shop):
    first, *_ = shop.orders([1000, 2000, 3000], customer="ana")
    report = h.crash_test("investigate", first)
    assert len(report.baseline.output["orders"]) == 3
    assert not report.changes, report


def test_batch_review(h):
    facts = {"placed_days_ago": 1, "chargeback_open": False, "prior_refunds_12mo": 0}
    report = h.crash_test("batch_review", [facts | {"order_id": usd, "amount_usd": usd} for usd in ("10", "90")])
    assert [row["decision"] for row in report.baseline.output["decisions"]] == ["AUTO_APPROVE", "MANUAL_REVIEW"]
    assert not report.changes, report


def test_code_repair(h):
    report = h.crash_test("code_repair", "if True\n    print 'x'\n")
    assert report.baseline.output["source"] == "if True:\n    print('x')\n"
    assert (report.changes, report.ran_again) == ([], {"check", "fix"})
