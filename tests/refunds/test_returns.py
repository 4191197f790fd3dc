"""A whole return, and pending refunds that a signal settles."""

import hashlib
import hmac
import json
import time
from datetime import timedelta

import pytest
from starlette.testclient import TestClient

from tests.release.test_docs import examples
from tests.support.cluster import ROOT
from tests.support.payments import FAILED, PENDING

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
