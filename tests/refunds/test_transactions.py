"""Orders that share a transaction fare as if each had its own."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from sqlalchemy import event
from sqlalchemy.exc import IntegrityError

from flows.refunds import database, ledger, transactions
from tests.refunds.shops import TABLES, outcomes
from tests.support.cluster import until

pytestmark = pytest.mark.usefixtures("service")


def together(function, arguments):
    """Keeps the transactions' thread busy until every call has arrived, and gives their futures."""
    arrivals, thread = transactions._of_process(transactions.os.getpid())
    thread.submit((gate := threading.Event()).wait)
    with ThreadPoolExecutor(len(arguments)) as threads:
        try:
            futures = [threads.submit(function, argument) for argument in arguments]
            until(lambda: arrivals.qsize() == len(arguments))
        finally:
            gate.set()
    return futures


def pay(case):
    return ledger.settle(case, threading.current_thread().name)


@contextmanager
def statements():
    seen = []
    with database.reading() as connection:
        engine = connection.engine
    event.listen(engine, "before_cursor_execute", count := lambda *arguments: seen.append(arguments[2]))
    yield seen
    event.remove(engine, "before_cursor_execute", count)


@pytest.fixture
def no_service(service, monkeypatch):
    monkeypatch.setattr(database.settings, "payments_url", None)


def test_forty_orders_take_a_handful_of_statements(store, no_service):
    cases = [ledger.open_case(id) for id in store.orders([1000] * 40)]
    with statements() as seen:
        assert {future.result().outcome for future in together(pay, cases)} == {"refunded"}
    assert len(store.ledger()) == 40 and len(seen) == 5


def test_one_customer_and_one_order_are_taken_in_turn(store, service):
    ids = store.orders([1000] * 8, customer="ann") + [store.order()] * 4
    found = [future.result() for future in together(pay, [ledger.open_case(id) for id in ids])]
    assert Counter(case.outcome or case.stage for case in found[:8]) == {"refunded": 3, "MANUAL_REVIEW": 5}
    assert Counter(case.outcome for case in found[8:]) == {"refunded": 1, "already_refunded": 3}
    assert store.ledger() == service.paid and len(service.refunds) == 4


def test_a_row_that_the_shop_refuses_fails_alone(empty, no_service):
    for table in TABLES:
        empty.sql(f"create table {table.replace('key text', 'key text, check (amount_cents <> 1313)')}")
    first, refused, last = empty.orders([1000, 1313, 1000])
    futures = together(pay, [ledger.open_case(id) for id in (first, refused, last)])
    assert [type(future.exception()) for future in futures] == [type(None), IntegrityError, type(None)]
    assert empty.ledger().keys() == {first, last} and not empty.unsettled()


@pytest.mark.parametrize("empty", ["postgresql"], indirect=True)
def test_a_customer_whom_another_process_has_locked_holds_up_no_other(store, service):
    barred, free = (ledger.open_case(store.order(customer=name)) for name in ("ann", "bob"))
    with ThreadPoolExecutor(2) as threads:
        with database.writing("ann"), statements() as seen:
            waiting = threads.submit(pay, barred)
            until(lambda: seen)
            assert threads.submit(pay, free).result(60).outcome == "refunded"
            assert barred.order_id not in service.calls
        assert waiting.result(60).outcome == "refunded"


def test_an_id_that_no_shop_can_hold_is_an_unknown_order(h, store):
    order_id = store.order()
    output = h.start("refund_batch", [f"{order_id}\0x", 'it\'s "%s" :x é😀', order_id]).result()
    assert outcomes(output) == ["failed", "failed", "refunded"]


@pytest.mark.parametrize("empty", ["sqlite"], indirect=True)
def test_a_record_that_cannot_be_read_fails_alone(h, store):
    ids = bad_date, bad_flag, _ = store.orders([1000] * 3)
    store.set(bad_date, placed_on="last week")
    store.chargeback(bad_flag, "perhaps")
    assert outcomes(h.start("refund_batch_preview", ids).result()) == ["failed", "failed", "would_refund"]
    output = h.start("refund_batch", ids).result()
    assert outcomes(output) == ["failed", "failed", "refunded"]
    assert "'last week'" in output["items"][0]["reason"] and "'perhaps'" in output["items"][1]["reason"]


@pytest.mark.parametrize("empty", ["sqlite"], indirect=True)
def test_a_shop_that_ignores_case_pays_two_spellings_once(h, empty, service):
    for table in TABLES:
        empty.sql(f"create table {table.replace('order_id text', 'order_id text collate nocase')}")
    empty.add({"AB-1": 1000})
    assert outcomes(h.start("refund_batch_preview", ["ab-1"]).result()) == ["would_refund"]
    assert sorted(outcomes(h.start("refund_batch", ["ab-1", "Ab-1"]).result())) == ["already_refunded", "refunded"]
    assert service.paid == {"AB-1": {"refund-AB-1": 1000}}
