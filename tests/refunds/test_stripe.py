"""Stripe's own library, against `localstripe` and, for the faults that it lacks, against our stand-in."""

import subprocess
import sys
from contextlib import suppress

import httpx
import pytest
from pydantic import SecretStr

from flows.refunds import stripe_service
from flows.refunds.settings import settings
from tests.refunds.shops import outcomes
from tests.support.cluster import ROOT, free_port, until
from tests.support.payments import DROP, FAILED, KEPT_500, PAID_500, PENDING

pytestmark = pytest.mark.parametrize("empty", ["sqlite"], indirect=True)
ATTEMPTS = settings.payments_max_attempts
CARD = {"object": "card", "number": "4242424242424242", "exp_month": 12, "exp_year": 2099, "cvc": "123"}


@pytest.fixture
def localstripe(service, monkeypatch):
    port = free_port()
    monkeypatch.setattr(settings, "stripe_api_base", f"http://127.0.0.1:{port}")
    monkeypatch.setattr(settings, "stripe_api_key", SecretStr("sk_test_local"))

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(settings.stripe_api_base).status_code

    with subprocess.Popen([sys.executable, "-m", "tests.refunds.local_stripe", str(port)], cwd=ROOT) as process:
        try:
            until(answers)
            yield stripe_service.client().v1
        finally:
            process.kill()


def charged(store, stripe, *scripts):
    ids = store.orders([1000] * len(scripts))
    for order_id, script in zip(ids, scripts, strict=True):
        stripe.script[store.set(order_id, payment_id=f"ch_{order_id}")] = list(script)
    return ids


def test_a_batch_is_paid_and_reconciled_at_localstripe(h, store, localstripe):
    customer = localstripe.customers.create({"source": CARD})
    card = {"customer": customer.id, "amount": 3766}
    charges = [localstripe.charges.create(card | {"currency": currency}) for currency in ("usd", "usd", "jpy")]
    method = {"payment_method": customer.default_source, "confirm": True, "currency": "usd"}
    intent = localstripe.payment_intents.create(card | method)
    ids = whole, part, yen, *_ = store.orders([3766] * 6)
    for order_id, payment_id in zip(ids, [*(each.id for each in (*charges, intent)), "ch_nope", None], strict=True):
        store.set(order_id, payment_id=payment_id, currency="JPY" if order_id == yen else None)
    h.will_answer({"approve": True, "amount": 3000}, to="finance", by="ana")
    h.will_answer({"approve": True}, to="manager", by="ben")
    items = h.start("refund_batch", [whole, {"order_id": part, "amount": "1.00"}, *ids[2:]]).result()["items"]
    assert [item["outcome"] for item in items] == ["refunded"] * 4 + ["failed"] * 2
    assert "HTTP 404" in items[4]["reason"] and "has no payment_id" in items[5]["reason"]
    made = {refund.id: (refund.amount, refund.currency) for refund in localstripe.refunds.list().data}
    expected = [(3766, "usd"), (100, "usd"), (3000, "jpy"), (3766, "usd")]
    assert made == dict(zip([item["refund_id"] for item in items], expected, strict=False))

    # As after a crash before the ledger was written, days ago. localstripe keeps no keys, so a post would pay again.
    store.sql("delete from refunds")
    store.sql("update refund_attempts set recorded = false, refund_id = null")
    store.age_attempts()
    assert outcomes(h.start("refund_batch", [whole]).result()) == ["refunded"]
    report = h.start("reconcile").result()
    assert (report["totals"], report["differences"], report["warnings"]) == ({"refunded": 3}, [], [])
    assert (len(localstripe.refunds.list().data), len(store.ledger())) == (4, 4)

    by_hand = localstripe.refunds.create({"charge": charges[1].id, "amount": 5})
    [difference] = h.start("reconcile").result()["differences"]
    assert (difference["refund_id"], difference["ledger"]) == (by_hand.id, "nothing")


def test_the_table_of_answers(h, store, stripe):
    table = [
        ([DROP], "refunded"),
        ([PAID_500], "refunded"),
        ([*[503] * (ATTEMPTS - 1), PAID_500], "refunded"),
        ([429, 409], "refunded"),
        ([KEPT_500], "unknown"),
        ([503, 402], "unknown"),
        ([402], "failed"),
        ([FAILED], "failed"),
        ([PENDING], "pending"),
    ]
    ids = charged(store, stripe, *(script for script, _ in table))
    assert outcomes(h.start("refund_batch", ids).result()) == [outcome for _, outcome in table]
    assert store.ledger() == stripe.paid
    assert stripe.calls[ids[0]] == [f"refund-{ids[0]}"]


def test_a_forgotten_key_is_looked_up_and_posted_only_if_nothing_was_paid(h, store, stripe):
    ids = charged(store, stripe, [PAID_500], [KEPT_500])
    stripe.lookup_script = [503] * 100
    assert outcomes(h.start("refund_batch", ids).result()) == ["unknown"] * 2
    store.age_attempts()
    stripe.forget_keys()
    assert outcomes(h.start("refund_batch", ids).result()) == ["unknown"] * 2
    assert [len(stripe.calls[id]) for id in ids] == [1, 1]
    stripe.lookup_script = []
    assert outcomes(h.start("refund_batch", ids).result()) == ["refunded"] * 2
    assert store.ledger() == stripe.paid == {id: {f"refund-{id}": 1000} for id in ids}


def test_a_person_is_asked_if_the_api_key_may_not_look_up(h, store, stripe):
    ids = charged(store, stripe, [PAID_500])
    stripe.lookup_script = [403] * 100
    h.start("refund_batch", ids).result()
    store.age_attempts()
    assert h.start("refund_batch", ids).wait().requests[0].message.startswith("Was the refund")


def test_what_another_service_may_have_paid_is_not_sent_to_stripe(h, store, stripe, monkeypatch):
    ids = charged(store, stripe, [DROP] * ATTEMPTS)
    with monkeypatch.context() as patch:
        patch.setattr(settings, "stripe_api_key", None)
        h.start("refund_batch", ids).result()
    assert h.start("refund_batch", ids).wait().requests[0].message.startswith("Was the refund")


def test_a_repeated_answer_does_not_hide_that_the_refund_has_failed_since(h, store, stripe, late_retries):
    ids = charged(store, stripe, [DROP])
    run = h.start("refund_batch", ids)
    h.skip(1)
    stripe.finish(ids[0], "failed")
    assert (outcomes(run.result()), store.ledger()) == (["failed"], {})


def test_reconcile_settles_by_lookup_and_reports_differences(h, store, stripe):
    ids = charged(store, stripe, [PENDING], [PENDING], [PENDING], [KEPT_500], [], [], [])
    h.start("refund_batch", ids).result()
    for order_id, status in {ids[0]: "succeeded", ids[1]: "canceled", ids[4]: "failed"}.items():
        stripe.finish(order_id, status)
    store.sql("update refunds set amount_cents = 999 where order_id = :id", {"id": ids[5]})
    store.sql("delete from refunds where order_id = :id", {"id": ids[6]})
    assert outcomes(h.start("reconcile").result()) == ["refunded", "failed", "pending", "unknown"]
    store.age_attempts()
    report = h.start("reconcile").result()
    assert outcomes(report) == ["pending", "failed"]
    assert [(each["order_id"], each["ledger"], each["service"]) for each in report["differences"]] == [
        (ids[4], "10.00 USD paid", "10.00 USD failed"),
        (ids[5], "9.99 USD paid", "10.00 USD paid"),
        (ids[6], "nothing", "10.00 USD paid"),
    ]


def test_stripe_counts_some_currencies_in_other_units(h, store, stripe):
    ids = store.orders([500, 500, 550])
    for order_id, currency in zip(ids, ("isk", "mga", "mga"), strict=True):
        store.set(order_id, currency=currency, payment_id=f"ch_{currency}_{order_id}")
    for role in ("finance", "manager"):
        h.will_answer({"approve": True}, to=role, by=role, times=None)
    output = h.start("refund_batch", ids).result()
    assert [stripe.bodies[id][0]["amount"] for id in ids[:2]] == ["50000", "5"]
    assert output["amounts"] == {"refunded": {"ISK": 500, "MGA": 500}, "failed": {"MGA": 550}}
