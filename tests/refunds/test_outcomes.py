"""What each answer of the payment service comes to, and how `reconcile` settles what stays open."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from flows.refunds import database, ledger, payments, url_service
from flows.refunds.settings import settings
from tests.refunds.shops import outcomes
from tests.support.cluster import until
from tests.support.payments import BUSY, DROP, FAILED, HOLD, PENDING

sqlite_only = pytest.mark.parametrize("empty", ["sqlite"], indirect=True)
SILENCE = [DROP] * settings.payments_max_attempts
OUTAGE = [503] * settings.payments_max_attempts


def scripted(store, service, *scripts):
    ids = store.orders([1000] * len(scripts))
    service.script.update({id: list(script) for id, script in zip(ids, scripts, strict=True)})
    return ids


def test_the_table_of_answers(h, store, service):
    table = [
        ([], "refunded"),
        ([FAILED], "failed"),
        ([503, FAILED], "failed"),
        ([402], "failed"),
        ([408, 429, 500], "refunded"),
        ([BUSY, 409], "refunded"),
        ([303], "refunded"),
        ([PENDING], "pending"),
        (SILENCE, "unknown"),
        (OUTAGE, "unknown"),
        ([DROP, 402], "unknown"),
    ]
    ids = scripted(store, service, *(script for script, _ in table))
    output = h.start("refund_batch", ids).result()
    assert outcomes(output) == [outcome for _, outcome in table]
    items = output["items"]
    assert store.ledger() == {i["order_id"]: service.paid[i["order_id"]] for i in items if i["outcome"] == "refunded"}
    assert sorted(store.unsettled()) == ids[-4:]
    made = {refund["metadata"]["order_id"]: refund["id"] for refund in service.refunds}
    assert [item["refund_id"] for item in items[:8]] == [made.get(id) for id in ids[:8]]
    assert output["amounts"]["unknown"] == {"USD": 3000} and "may have been paid" in output["warnings"][0]


def test_what_a_status_means():
    meanings = [payments.status_of(word).name for word in (None, "ok", 200, "Canceled", "failed", "requires_action")]
    assert meanings == ["PAID"] * 3 + ["FAILED"] * 2 + ["PENDING"]
    with pytest.raises(payments.PaymentUnavailableError, match="unclear"):
        payments.status_of("error")


def test_a_2xx_whose_body_denies_success_is_no_refund(service, monkeypatch):
    def answered(body):
        monkeypatch.setattr(httpx.Client, "post", lambda *_, **__: httpx.Response(200, json=body))
        return url_service.send(payments.Payment("1", 100)).status.name

    for body in ({"error": "No funds"}, {"errors": [{"code": 5}]}, {"success": False}, {"ok": False}):
        with pytest.raises(payments.PaymentUnavailableError, match="unclear"):
            answered(body)
    fine = ({}, [], {"error": None, "errors": [], "ok": True}, {"status": "failed", "error": "No funds"})
    assert list(map(answered, fine)) == ["PAID"] * 3 + ["FAILED"]


@sqlite_only
def test_refund_ends_with_what_is_not_known(h, store, service):
    ids = scripted(store, service, SILENCE, [PENDING], [FAILED])
    unknown, pending, failed = (h.start("refund", id).wait() for id in ids)
    assert (unknown.output["outcome"], pending.output["outcome"], failed.status) == ("unknown", "pending", "failed")
    assert "perhaps refunded" in unknown.messages[0]


@pytest.mark.parametrize("was_paid", [True, False])
@pytest.mark.parametrize("flow", ["refund", "refund_batch"])
def test_a_person_is_asked_once_the_key_is_forgotten(h, store, service, flow, was_paid):
    [order_id] = scripted(store, service, SILENCE if was_paid else OUTAGE)
    h.start("refund_batch", [order_id]).result()
    store.age_attempts()
    service.forget_keys()
    run = h.start(flow, order_id if flow == "refund" else [order_id])
    [request] = run.wait().requests
    assert request.message.startswith(f"Was the refund of 10.00 USD for order {order_id} paid?")
    assert len(service.calls[order_id]) == len(SILENCE)
    h.answer(request.id, {"paid": was_paid}, by="ana")
    output = run.result()
    assert output.get("items", [output])[0]["outcome"] == "refunded"
    assert store.ledger() == service.paid == {order_id: {f"refund-{order_id}": 1000}}


@sqlite_only
def test_an_unanswered_question_leaves_the_refund_unknown(h, store, service):
    ids = scripted(store, service, SILENCE)
    h.start("refund_batch", ids).result()
    store.age_attempts()
    run = h.start("refund_batch", ids)
    h.skip(8 * 86400)
    assert (outcomes(run.result()), store.unsettled(), len(service.calls[ids[0]])) == (["unknown"], ids, len(SILENCE))


@sqlite_only
def test_an_answer_does_not_cover_a_later_attempt(h, store, service):
    ids = scripted(store, service, OUTAGE + SILENCE)
    h.start("refund_batch", ids).result()
    store.age_attempts(5)
    early, late = h.start("refund_batch", ids), h.start("refund_batch", ids)
    h.answer(early.wait().requests[0].id, {"paid": False}, by="ana")
    assert outcomes(early.result()) == ["unknown"]
    store.age_attempts(2)
    service.forget_keys()
    h.answer(late.wait().requests[0].id, {"paid": False}, by="ben")
    h.answer(late.wait().requests[0].id, {"paid": True, "refund_id": "re_1"}, by="ben")
    assert [(item["outcome"], item["refund_id"]) for item in late.result()["items"]] == [("refunded", "re_1")]
    assert store.ledger() == service.paid


@sqlite_only
def test_an_order_that_may_have_been_paid_is_never_failed_or_denied(h, store, service):
    ids = disputed, refused, wrong, gone = scripted(store, service, SILENCE, [*SILENCE, 402], SILENCE, SILENCE)
    h.start("refund_batch", ids).result()
    store.chargeback(disputed)
    store.sql("delete from orders where order_id = :id", {"id": gone})
    again = h.start("refund_batch", [disputed, refused, {"order_id": wrong, "amount": 99}, gone]).result()
    assert again["totals"] == {"unknown": 4}
    assert h.start("refund", disputed).result()["outcome"] == "unknown"


@sqlite_only
def test_a_node_that_fails_after_it_has_paid_is_unknown(h, store, service, monkeypatch):
    monkeypatch.setattr("flows.refunds.attempts.History.record", lambda *_: 1 / 0)
    order_id = store.order()
    assert (outcomes(h.start("refund_batch", [order_id]).result()), list(service.paid)) == (["unknown"], [order_id])


def test_reconcile_settles_what_the_key_still_covers(h, store, service):
    ids = scripted(store, service, SILENCE, OUTAGE, [PENDING], [PENDING], [PENDING], OUTAGE)
    h.start("refund_batch", ids).result()
    service.finish(ids[2], "succeeded")
    service.finish(ids[3], "failed")
    store.chargeback(ids[5])
    report = h.start("reconcile").result()
    assert outcomes(report) == ["refunded"] * 3 + ["failed", "pending", "unknown"]
    assert store.ledger() == service.paid and sorted(store.unsettled()) == ids[4:]
    assert "cannot list its refunds" in report["warnings"][-1]


@sqlite_only
def test_reconcile_posts_no_forgotten_key_and_waits_for_people_only_if_told(h, store, service):
    ids = paid, unpaid = scripted(store, service, SILENCE, OUTAGE)
    h.start("refund_batch", ids).result()
    store.age_attempts()
    service.forget_keys()
    assert all('{"ask": true}' in item["reason"] for item in h.start("reconcile").result()["items"])
    h.will_answer(lambda request: {"paid": request.payload["order_id"] == paid}, times=2)
    assert outcomes(h.start("reconcile", {"ask": True}).result()) == ["refunded", "failed"]
    assert (store.ledger(), store.unsettled(), unpaid in service.paid) == (service.paid, [], False)


@sqlite_only
def test_a_cancelled_payment_stays_unknown_and_reconcile_does_not_pay_it(h, store, service, late_retries):
    ids = scripted(store, service, [DROP], [503])
    run = h.start("refund_batch", ids)
    h.skip(1)
    run.cancel()
    report = h.start("reconcile").result()
    assert outcomes(report) == ["unknown"] * 2 and "cancelled" in report["items"][0]["reason"]
    assert [len(service.calls[id]) for id in ids] == [1, 1]
    assert outcomes(h.start("refund_batch", ids).result()) == ["refunded"] * 2
    assert store.ledger() == service.paid


@sqlite_only
def test_an_open_payment_is_not_merely_recorded_once_the_service_is_unset(h, store, service, monkeypatch):
    ids = scripted(store, service, OUTAGE)
    h.start("refund_batch", ids).result()
    monkeypatch.setattr(settings, "payments_url", None)
    assert h.start("refund_batch", ids).wait().requests[0].message.startswith("Was the refund")


def test_threads_pay_side_by_side_and_hold_no_connection_while_they_wait(store, service):
    ids = scripted(store, service, *[[HOLD]] * 120)
    with ThreadPoolExecutor(len(ids)) as threads, pytest.MonkeyPatch.context() as patch:
        patch.setattr(settings, "payments_timeout_seconds", 120)
        cases = threads.map(lambda id: ledger.settle(ledger.open_case(id), "me"), ids)
        try:
            until(lambda: service.held == len(ids))
            with database.reading() as connection:
                assert connection.engine.pool.checkedout() == 1
        finally:
            service.release.set()
        assert {case.outcome for case in cases} == {"refunded"}
    assert store.ledger() == service.paid


@sqlite_only
def test_a_refusal_of_one_copy_of_an_execution_does_not_hide_the_other_copys_payment(store, service, monkeypatch):
    case = ledger.open_case(*scripted(store, service, [DROP]))

    def send(payment):
        store.sql("delete from refund_attempts")  # as the refused copy does
        return url_service.send(payment)

    monkeypatch.setattr(url_service, "SERVICE", url_service.SERVICE._replace(send=send))
    with pytest.raises(payments.PaymentUnavailableError):
        ledger.settle(case, "me")
    assert store.unsettled() == [case.order_id]
