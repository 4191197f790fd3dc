"""The payment step by itself, on both databases, from several processes at once."""

import multiprocessing
from collections import Counter
from datetime import timedelta

import pytest

from flows.refunds import database, ledger, payments, sample, shop, url_service
from flows.refunds.cases import Stage
from flows.refunds.ledger import open_case
from flows.refunds.settings import settings
from orchestrator import OrchestratorError
from tests.support.payments import DROP, HOLD

pytestmark = pytest.mark.usefixtures("service")


def at_once(function, calls):
    with multiprocessing.get_context("fork").Pool(6) as pool:
        return pool.starmap(function, calls, chunksize=1)


def test_many_processes_create_and_fill_one_shop(empty, monkeypatch):
    monkeypatch.setattr(settings, "shop_sample_orders", True)
    assert {case.stage for case in at_once(open_case, [("ORD-00001",)] * 6)} == {Stage.AUTO_APPROVE}
    assert empty.sql("select count(*) from orders where order_id like 'ORD-%'") == [(sample.ORDER_COUNT,)]


def test_the_sample_does_not_age_and_keeps_its_refunds(empty, monkeypatch):
    monkeypatch.setattr(settings, "shop_sample_orders", True)
    ids = [sample.order_id(number) for number in (1, 13, 17, 30, 61)]
    ledger.settle(open_case("ORD-00200"), "me")
    before = [open_case(order_id) for order_id in ids]
    later = database.today() + timedelta(800)
    for module in (database, shop):
        monkeypatch.setattr(module, "today", lambda: later)
    assert [open_case(order_id) for order_id in ids] == before
    assert open_case("ORD-00200").outcome == "already_refunded"


def test_a_shop_with_orders_gets_no_samples(store, monkeypatch):
    monkeypatch.setattr(settings, "shop_sample_orders", True)
    open_case(store.order())
    assert store.sql("select count(*) from orders") == [(1,)]


def test_of_many_payers_one_reports_the_refund_also_when_all_run_again(store, service):
    cases = [open_case(order_id) for order_id in store.orders([1000] * 5)]
    calls = [(case, f"payer-{n}") for case in cases for n in range(6)]
    first = at_once(ledger.settle, calls)
    assert Counter(case.order_id for case in first if case.outcome == "refunded") == {c.order_id: 1 for c in cases}
    assert sum(case.outcome == "already_refunded" for case in first) == 25
    posted = sum(map(len, service.calls.values()))
    assert [ledger.settle(*call) for call in calls] == first
    assert sum(map(len, service.calls.values())) == posted
    assert store.ledger() == service.paid


def test_orders_decided_side_by_side_cannot_pass_the_customers_limit(store, service):
    store.refunded(store.order(customer="ann"), age=365)
    store.refunded(store.order(customer="ann"), age=366)
    cases = [open_case(order_id) for order_id in store.orders([1000] * 12, customer="ann")]
    assert {case.stage for case in cases} == {Stage.AUTO_APPROVE}
    settled = at_once(ledger.settle, [(case, "me") for case in cases])
    assert Counter(case.outcome or case.stage for case in settled) == {"refunded": 2, "MANUAL_REVIEW": 10}
    assert len(service.paid) == 2


def test_a_payment_whose_answer_was_lost_is_finished_even_after_a_chargeback(store, service):
    case = open_case(store.order())
    service.script[case.order_id] = [DROP]
    with pytest.raises(payments.PaymentUnavailableError):
        ledger.settle(case, "me")
    assert store.ledger() == {}
    store.chargeback(case.order_id)
    assert ledger.settle(case, "other").outcome == "denied"
    assert ledger.settle(case, "me").outcome == "refunded"
    assert store.ledger() == service.paid == {case.order_id: {f"refund-{case.order_id}": 1000}}


def test_another_amount_is_not_sent_under_a_key_that_may_be_spent(store, service):
    order_id = store.order()
    service.script[order_id] = [DROP]
    with pytest.raises(payments.PaymentUnavailableError):
        ledger.settle(open_case(order_id), "me")
    store.sql("update orders set amount_cents = 2000")
    result = ledger.settle(open_case(order_id), "other").result()
    assert (result.outcome, result.amount_cents, len(service.calls[order_id])) == ("unknown", 1000, 1)
    assert "for another amount" in result.reason


def test_a_refused_payment_leaves_nothing_behind(store, service):
    case = open_case(store.order())
    service.script[case.order_id] = [402]
    with pytest.raises(payments.PaymentRefusedError, match="HTTP 402"):
        ledger.settle(case, "me")
    assert (store.ledger(), store.sql("select * from refund_attempts")) == ({}, [])


def test_a_refusal_after_a_lost_answer_keeps_the_order_listed_for_reconciling(store, service):
    case = open_case(store.order())
    service.script[case.order_id] = [DROP, 402]
    with pytest.raises(payments.PaymentUnavailableError):
        ledger.settle(case, "me")
    assert ledger.settle(case, "me").outcome == "unknown"
    assert store.sql("select order_id from refund_attempts where not recorded") == [(case.order_id,)]


def test_a_repeated_execution_keeps_its_decision_and_amount(store, service):
    order_id = store.order(1000)
    service.script[order_id] = [DROP]
    with pytest.raises(payments.PaymentUnavailableError):
        ledger.settle(open_case(order_id, "me"), "me")
    store.sql("update orders set amount_cents = 900000")
    store.chargeback(order_id)
    assert open_case(order_id, "other").outcome == "denied"
    for _ in range(2):
        result = ledger.settle(open_case(order_id, "me"), "me").result()
        assert (result.outcome, result.amount_cents, result.reason) == ("refunded", 1000, "Approved automatically")
    assert store.ledger() == service.paid == {order_id: {f"refund-{order_id}": 1000}}


def test_an_approval_does_not_cover_an_order_whose_amount_has_changed(store, service):
    case = open_case(store.order(90_000)).at(Stage.APPROVED, "Approved in review")
    store.sql("update orders set amount_cents = 9000")
    with pytest.raises(shop.OrderError, match=r"from 900\.00 USD to 90\.00"):
        ledger.settle(case, "me")
    assert not service.calls


def test_without_a_payment_service_the_table_is_the_ledger(store, monkeypatch):
    monkeypatch.setattr(settings, "payments_url", None)
    case = open_case(store.order())
    settled = at_once(ledger.settle, [(case, f"payer-{n}") for n in range(6)])
    assert Counter(case.outcome for case in settled) == {"refunded": 1, "already_refunded": 5}
    assert store.ledger() == {case.order_id: {f"refund-{case.order_id}": 1000}}


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("99999", 300),
        ("soon", 0),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("Fri, 31 Dec 2100 23:59:59 GMT", 300),
    ],
)
def test_the_service_may_ask_for_a_wait(service, header, seconds):
    service.script["1"], service.retry_after = [429], header
    with pytest.raises(payments.PaymentUnavailableError) as caught:
        url_service.send(payments.Payment("1", 100))
    assert caught.value.retry_after == seconds


def test_only_an_approved_case_is_paid(store, service):
    with pytest.raises(ValueError, match="must not be paid"):
        ledger.settle(open_case(store.order(5000)), "me")
    assert not service.calls


def test_a_chargeback_counts_however_it_is_spelled(store):
    spellings = {store.order(): flag for flag in ("true", "t", "1", "false", "0")}
    for order_id, flag in spellings.items():
        store.sql(f"insert into chargebacks values ('{order_id}', '{flag}')")
    assert [open_case(order_id).facts.chargeback_open for order_id in spellings] == [True, True, True, False, False]


@pytest.mark.parametrize("cents", [None, -1])
def test_a_record_without_a_usable_amount_is_refused(store, cents):
    with pytest.raises(shop.OrderError, match="non-negative amount_cents"):
        open_case(store.order(cents))


def test_a_slow_payment_service_counts_as_unavailable(service, monkeypatch):
    monkeypatch.setattr(settings, "payments_timeout_seconds", 0.2)
    service.script["1"] = [HOLD]
    with pytest.raises(payments.PaymentUnavailableError, match="Timeout"):
        url_service.send(payments.Payment("1", 100))


def test_keys_are_fixed_and_fit_in_a_header():
    assert payments.payment_key("A-7") == "refund-A-7"
    assert payments.payment_key("é\r\n") == "refund-%C3%A9%0D%0A"
    assert len({payments.payment_key("x" * n) for n in (500, 501)}) == 2
    assert len(payments.payment_key("x" * 500)) < 100


@pytest.mark.parametrize("url", ["shop.db", "mysql:///shop"])
def test_a_bad_shop_url_names_the_setting(url, monkeypatch):
    monkeypatch.setattr(settings, "shop_database_url", url)
    with pytest.raises(OrchestratorError, match="SHOP_DATABASE_URL"):
        open_case("1")
