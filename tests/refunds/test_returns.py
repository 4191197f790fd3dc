"""A whole return, and pending refunds that a signal settles."""

import hashlib
import hmac
import json
import time
from datetime import timedelta

import pytest
from starlette.testclient import TestClient

from flows.refunds.ledger import open_case, settle
from tests.release.test_docs import examples
from tests.support.cluster import ROOT
from tests.support.payments import DROP, FAILED, PENDING

pytestmark = pytest.mark.parametrize("empty", ["sqlite"], indirect=True)


def restocked(store):
    tables = store.sql("select name from sqlite_master where name = 'restocks'")
    return [id for (id,) in store.sql("select order_id from restocks")] if tables else []


def arrived(h, store, service, *script, cents=1000):
    order = store.order(cents, age=25)
    service.script[order] = list(script)
    run = h.start("product_return", order)
    assert [(wait.name, wait.key) for wait in run.wait().signals] == [("parcel.arrived", order)]
    h.signal("parcel.arrived", {"grams": 410}, key=order)
    return order, run


def test_a_return_is_restocked_and_refunded(h, store, service):
    order, run = arrived(h, store, service)
    assert (run.result()["outcome"], restocked(store), list(service.paid)) == ("refunded", [order], [order])


def test_nothing_is_done_without_the_parcel_or_the_approval(h, store, service):
    late = h.start("product_return", store.order())
    h.skip(timedelta(days=14))
    h.will_answer({"approve": False})
    refused = arrived(h, store, service, cents=9900)[1]
    assert [run.result()["outcome"] for run in (late, refused)] == ["denied"] * 2
    assert (restocked(store), service.paid) == ([], {})


@pytest.mark.parametrize("answer", [402, FAILED])
def test_a_refused_refund_undoes_the_restock(h, store, service, answer):
    info = arrived(h, store, service, answer)[1].wait()
    assert (info.status, info.undone, restocked(store), store.ledger()) == ("failed", 1, [], {})


@pytest.mark.parametrize(("status", "ending"), [("succeeded", "completed"), ("failed", "failed")])
def test_a_pending_refund_ends_as_the_signal_says(h, store, service, status, ending):
    order, run = arrived(h, store, service, PENDING)
    h.signal("refund.settled", {"status": "failed", "refund_id": "an earlier one"}, key=order)
    assert ([wait.name for wait in run.wait().signals], restocked(store)) == (["refund.settled"], [order])
    h.signal("refund.settled", {"status": status, "refund_id": service.refunds[0]["id"]}, key=order)
    assert run.wait().status == ending
    assert restocked(store) == list(store.ledger()) == [order] * (ending == "completed")
    assert store.unsettled() == []


def test_a_failure_that_does_not_name_the_refund_leaves_it_pending(h, store, service):
    order, run = arrived(h, store, service, PENDING)
    h.signal("refund.settled", {"status": "failed"}, key=order)
    assert (run.wait().status, restocked(store), len(store.unsettled())) == ("waiting", [order], 1)


def left_unknown(h, store, service):
    order = store.order(age=25)
    service.script[order] = [DROP] * 8
    run = h.start("refund", order)
    h.skip(600)
    assert run.result()["outcome"] == "unknown"
    return order


def test_a_return_that_is_denied_says_that_an_earlier_payment_is_open(h, store, service):
    order = left_unknown(h, store, service)
    late = h.start("product_return", order)
    h.skip(timedelta(days=14))
    store.chargeback(order)
    assert [run.result()["outcome"] for run in (late, h.start("product_return", order))] == ["unknown"] * 2


def test_goods_stay_restocked_while_an_earlier_payment_is_open_and_its_signal_settles_it(h, store, service):
    order = left_unknown(h, store, service)
    run = h.start("product_return", order)
    run.wait()
    store.chargeback(order)
    h.signal("parcel.arrived", {}, key=order)
    assert ([wait.name for wait in run.wait().signals], restocked(store)) == (["refund.settled"], [order])
    h.signal("refund.settled", {"status": "failed"}, key=order)
    assert run.wait().status == "waiting"
    h.signal("refund.settled", {"status": "succeeded"}, key=order)
    assert (run.result()["outcome"], list(store.ledger())) == ("refunded", [order])


def test_an_unknown_refund_is_asked_about_while_its_key_is_remembered(h, store, service):
    order, run = arrived(h, store, service, *[503] * 8)
    h.skip(600)
    assert (run.wait().status, service.paid) == ("waiting", {})
    h.skip(3600)
    assert (run.result()["outcome"], list(service.paid)) == ("refunded", [order])


def test_a_payment_that_never_began_fails_the_return_at_once_with_its_cause(h, store, service):
    def broken(node_input):
        raise RuntimeError("over the budget")

    h.replace("pay", broken)
    info = arrived(h, store, service)[1].wait()
    assert (info.status, restocked(store)) == ("failed", []) and "over the budget" in info.error


def test_a_batch_follows_a_pending_refund_that_it_finds_behind_a_denial(h, store, service):
    order = store.order()
    service.script[order] = [PENDING]
    settle(open_case(order), "a run that was cancelled")
    store.chargeback(order)
    assert h.start("refund_batch", [order]).result()["items"][0]["outcome"] == "pending"
    h.signal("refund.settled", {"status": "succeeded"}, key=order)
    h.skip()
    assert list(store.ledger()) == [order]


def test_a_pending_reimbursement_is_not_booked_until_it_is_paid(h, store, service):
    service.script["claim 1"] = [PENDING]
    h.will_answer("yes")
    run = h.start("Reimbursement", 1)
    h.skip(600)
    assert (run.wait().status, store.sql("select * from reimbursements")) == ("failed", [])
    service.finish("claim 1", "succeeded")
    run.retry()
    assert run.result()["outcome"] == "paid"


@pytest.mark.parametrize("flow", ["refund", "refund_batch"])
def test_the_documented_webhook_settles_a_refund_that_its_run_left_pending(h, store, stripe, flow, monkeypatch):
    order = store.set(store.order(), payment_id="ch_1")
    stripe.script[order] = [PENDING]
    output = h.start(flow, order if flow == "refund" else [order]).result()
    assert output.get("items", [output])[0]["outcome"] == "pending"
    h.signal("refund.settled", {"status": "succeeded"}, key=order)
    h.skip()
    assert store.ledger() == {}, "only Stripe's own word counts"

    monkeypatch.setenv("ORCHESTRATOR_REDIS_URL", h.redis_url)
    monkeypatch.setenv("STRIPE_WEBHOOK_SECRET", "whsec_test")
    exec(next(code for code in examples(ROOT / "docs/refunds.md") if "stripe_webhook" in code), module := {})
    stripe.finish(order, "succeeded")
    event = {"id": "evt_1", "object": "event", "type": "refund.updated", "data": {"object": stripe.refunds[0]}}

    def post(secret):
        body, now = json.dumps(event), int(time.time())
        signature = hmac.new(secret, f"{now}.{body}".encode(), hashlib.sha256).hexdigest()
        headers = {"stripe-signature": f"t={now},v1={signature}"}
        status = TestClient(module["app"]).post("/stripe", content=body, headers=headers).status_code
        h.skip()
        return status, list(store.ledger())

    assert [post(b"another"), post(b"whsec_test"), post(b"whsec_test")] == [(400, []), (200, [order]), (200, [order])]
    assert h.signals() == []


def test_a_lost_signal_is_made_up_for_and_reconcile_runs_nightly(h, store, stripe):
    order = store.set(store.order(), payment_id="ch_1")
    stripe.script[order] = [PENDING]
    h.start("refund", order).wait()
    stripe.finish(order, "succeeded")
    h.skip(timedelta(days=1, seconds=5))
    assert list(store.ledger()) == [order]
    h.set_schedule("nightly", "reconcile", cron="30 2 * * *", timezone="Europe/Berlin")
    h.skip_to("nightly")
    assert h.run(h.schedules()[0].latest_run.id).result()["differences"] == []
