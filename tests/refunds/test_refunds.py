"""`refund` and `refund_batch` on real workers, with a real shop and a payment service."""

from collections import Counter
from datetime import timedelta

import pytest

from orchestrator import OrchestratorError
from tests.refunds.shops import outcomes
from tests.support.cluster import until
from tests.support.payments import DROP

YES, NO = {"approve": True}, {"approve": False}
WEEK = timedelta(days=7).total_seconds()


class Refund:
    """One order's run, through either flow."""

    def __init__(self, cluster, flow, order_id):
        self.order_id, self._cluster = order_id, cluster
        self.run = cluster.client.start(flow, order_id if flow == "refund" else [order_id], by="sam")

    def requests(self):
        info = self.run.wait(60)
        assert info.status == "waiting", info
        return sorted(info.requests, key=lambda request: request.roles)

    def result(self):
        output = self.run.result(60)
        result = output["items"][0] if "items" in output else output
        if result["outcome"] == "refunded":
            payment = {f"refund-{self.order_id}": result["amount_cents"]}
            assert self._cluster.shop.ledger()[self.order_id] == self._cluster.payments.paid[self.order_id] == payment
        else:
            assert self.order_id not in self._cluster.payments.paid
        return result


@pytest.fixture(params=["refund", "refund_batch"])
def start(request, cluster):
    return lambda order_id: Refund(cluster, request.param, order_id)


def with_history(shop, refunds, age):
    order_id = shop.order()
    for earlier in shop.orders([1000] * refunds, age=age, customer=order_id):
        shop.refunded(earlier, age)
    return order_id


def test_a_small_order_is_paid_once(cluster, start):
    order_id = cluster.shop.order(4999, age=30)
    expected = {"order_id": order_id, "outcome": "refunded", "amount_cents": 4999, "reason": "Approved automatically"}
    result = start(order_id).result()
    assert result == expected | {"currency": "USD", "refund_id": cluster.payments.refunds[-1]["id"]}
    assert cluster.client.start("refund", order_id).result(60)["outcome"] == "already_refunded"
    assert len(cluster.payments.calls[order_id]) == 1


def test_the_policy_decides_without_asking(cluster, start):
    shop = cluster.shop
    old, disputed, settled, before = shop.order(age=31), shop.order(900_000), shop.order(), shop.order(900_000, age=99)
    shop.chargeback(disputed, False)
    shop.chargeback(disputed)
    shop.chargeback(settled, False)
    shop.refunded(before)
    expected = {
        old: "denied",
        disputed: "denied",
        settled: "refunded",
        before: "already_refunded",
        with_history(shop, 2, age=10): "refunded",
        with_history(shop, 3, age=400): "refunded",
    }
    refunds = [start(order_id) for order_id in expected]
    assert {refund.order_id: refund.result()["outcome"] for refund in refunds} == expected


@pytest.mark.parametrize("cents", [5000, 500_000])
def test_one_reviewer_approves(cluster, start, cents):
    refund = start(cluster.shop.order(cents, age=2))
    [request] = refund.requests()
    facts = {"order_id": refund.order_id, "amount_cents": cents, "amount_usd": f"{cents // 100}.00"}
    facts |= {"placed_days_ago": 2, "chargeback_open": False, "prior_refunds_12mo": 0}
    assert facts.items() <= request.payload.items()
    assert (request.roles, request.policy_version) == ([], "1")
    for unclear in ({}, {"note": "yes"}, {"approve": "perhaps"}, {"approve": None}):
        with pytest.raises(OrchestratorError, match="approve"):
            cluster.client.answer(request.id, unclear, by="sam")
    with pytest.raises(OrchestratorError, match="only the keys approve, amount, note"):
        cluster.client.answer(request.id, YES | {"amuont": 20}, by="sam")
    assert refund.order_id not in cluster.payments.calls
    cluster.client.answer(request.id, YES | {"note": "checked"}, by="sam")
    result = refund.result()
    assert (result["outcome"], result["reason"]) == ("refunded", "Approved in review: checked")


def test_a_reviewer_refuses_a_frequent_customer(cluster, start):
    refund = start(with_history(cluster.shop, 3, age=300))
    cluster.client.answer(refund.requests()[0].id, NO | {"note": "too many"}, by="ana")
    result = refund.result()
    assert (result["outcome"], result["reason"]) == ("denied", "Refused in review: too many")


def test_a_large_refund_takes_two_different_people(cluster, start):
    refund = start(cluster.shop.order(500_001))
    finance, manager = refund.requests()
    assert (finance.roles, manager.roles) == (["finance"], ["manager"])
    cluster.client.answer(manager.id, YES, by="ana")
    for same_or_nobody in ("ana", "Ana", " ana ", "", None):
        with pytest.raises(OrchestratorError):
            cluster.client.answer(finance.id, YES, by=same_or_nobody)
    assert [request.id for request in refund.requests()] == [finance.id]
    assert refund.order_id not in cluster.payments.calls
    cluster.client.answer(finance.id, YES, by="ben")
    assert refund.result()["outcome"] == "refunded"


def test_a_refusal_after_an_approval_denies(cluster, start):
    refund = start(cluster.shop.order(900_000))
    finance, manager = refund.requests()
    cluster.client.answer(finance.id, YES, by="ana")
    cluster.client.answer(manager.id, NO, by="ben")
    assert refund.result()["outcome"] == "denied"


def test_a_refusal_withdraws_the_other_request_while_the_batch_goes_on(cluster):
    large, other = cluster.shop.orders([900_000, 9000])
    run = cluster.client.start("refund_batch", [large, other])
    single, finance, manager = sorted(run.wait(60).requests, key=lambda request: request.roles)
    cluster.client.answer(finance.id, NO, by="ana")
    assert [request.id for request in run.wait(60).requests] == [single.id]
    with pytest.raises(OrchestratorError):
        cluster.client.answer(manager.id, YES, by="ben")
    cluster.client.answer(single.id, YES, by="ana")
    assert outcomes(run.result(60)) == ["denied", "refunded"]
    assert large not in cluster.payments.calls


def test_the_same_two_people_approve_several_orders_in_any_order(cluster):
    ids = cluster.shop.orders([600_000, 700_000, 800_000])
    run = cluster.client.start("refund_batch", ids)
    for request in reversed(run.wait(60).requests):
        [role] = request.roles
        refuse = (request.payload["order_id"], role) == (ids[0], "finance")
        if not refuse:
            cluster.client.answer(request.id, YES, by=role)
    cluster.client.answer(run.wait(60).requests[0].id, NO, by="finance")
    assert outcomes(run.result(60)) == ["denied", "refunded", "refunded"]
    assert [sum(cluster.payments.paid.get(id, {}).values()) for id in ids] == [0, 700_000, 800_000]


def test_a_chargeback_during_the_review_stops_an_approved_refund(cluster, start):
    refund = start(cluster.shop.order(9000))
    [request] = refund.requests()
    cluster.shop.chargeback(refund.order_id)
    cluster.client.answer(request.id, YES, by="ana")
    assert refund.result()["reason"] == "A chargeback is open"


def test_a_cancelled_run_cannot_be_approved(cluster, start):
    refund = start(cluster.shop.order(9000))
    [request] = refund.requests()
    refund.run.cancel()
    with pytest.raises(OrchestratorError):
        cluster.client.answer(request.id, YES, by="ana")
    assert refund.order_id not in cluster.payments.calls


def test_passing_payment_errors_are_retried_under_one_key(cluster, start):
    order_id = cluster.shop.order()
    cluster.payments.script[order_id] = [429, DROP, 503]
    assert start(order_id).result()["outcome"] == "refunded"
    assert cluster.payments.calls[order_id] == [f"refund-{order_id}"] * 4


def test_refund_ends_with_a_notice(cluster):
    order_id = cluster.shop.order(1250)
    info = cluster.client.start("refund", order_id).wait(60)
    assert (info.messages, info.warnings) == ([f"Order {order_id}: 12.50 USD refunded. Approved automatically"], [])


def test_refund_fails_on_an_unknown_order(cluster):
    info = cluster.client.start("refund", "nope").wait(60)
    assert info.status == "failed"
    assert "Unknown order 'nope'" in info.error


def test_a_retry_after_a_refused_payment_asks_nobody_again(cluster):
    refund = Refund(cluster, "refund", cluster.shop.order(9000))
    cluster.payments.script[refund.order_id] = [402]
    cluster.client.answer(refund.requests()[0].id, YES, by="ana")
    assert "HTTP 402" in refund.run.wait(60).error
    refund.run.retry()
    assert refund.result()["outcome"] == "refunded"


def test_items_that_fail_or_wait_hold_up_no_other(cluster):
    waits, refused, down, fine = cluster.shop.orders([9000, 1100, 1200, 1300])
    cluster.payments.script[refused], cluster.payments.script[down] = [402], [500] * 4
    run = cluster.client.start("refund_batch", [waits, "nope", {"order_id": refused}, down, {"order_id": fine}])
    [request] = run.wait(60).requests
    assert fine in cluster.shop.ledger()
    cluster.client.answer(request.id, YES, by="ana")
    output = run.result(60)
    assert [(item["order_id"], item["outcome"], item["amount_cents"]) for item in output["items"]] == [
        (waits, "refunded", 9000),
        ("nope", "failed", None),
        (refused, "failed", 1100),
        (down, "unknown", 1200),
        (fine, "refunded", 1300),
    ]
    assert output["totals"] == {"refunded": 2, "failed": 2, "unknown": 1}
    for item, cause in zip(output["items"][1:4], ["Unknown order", "HTTP 402", "HTTP 500"], strict=True):
        assert cause in item["reason"]
    assert (len(cluster.payments.calls[refused]), len(cluster.payments.calls[down])) == (1, 4)
    again = cluster.client.start("refund_batch", [refused, down, fine]).result(60)
    assert outcomes(again) == ["refunded", "refunded", "already_refunded"]


def test_an_order_named_twice_is_decided_once(cluster):
    small, large, old = *cluster.shop.orders([1000, 9000]), cluster.shop.order(age=40)
    run = cluster.client.start("refund_batch", [small, large, old, {"order_id": small}, f" {large} ", old])
    [request] = run.wait(60).requests
    cluster.client.answer(request.id, YES, by="ana")
    assert outcomes(run.result(60)) == ["refunded"] * 2 + ["denied"] + ["already_refunded"] * 2 + ["denied"]
    assert [len(cluster.payments.calls[order_id]) for order_id in (small, large)] == [1, 1]


def test_batches_that_race_for_the_same_orders_refund_each_once(cluster):
    ids = cluster.shop.orders([1000] * 20 + [9000])
    runs = [cluster.client.start("refund_batch", ids) for _ in range(3)]
    for request in [request for run in runs for request in run.wait(60).requests]:
        cluster.client.answer(request.id, YES, by="ana")
    seen = Counter((item["order_id"], item["outcome"]) for run in runs for item in run.result(60)["items"])
    assert seen == {(id, "refunded"): 1 for id in ids} | {(id, "already_refunded"): 2 for id in ids}
    assert all(list(cluster.payments.paid[id]) == [f"refund-{id}"] for id in ids)


def test_splitting_a_refund_into_small_orders_does_not_avoid_review(cluster):
    ids = cluster.shop.orders([4900] * 8, customer="splitter")
    run = cluster.client.start("refund_batch", ids)
    for request in run.wait(60).requests:
        cluster.client.answer(request.id, NO, by="ana")
    assert run.result(60)["totals"] == {"refunded": 3, "denied": 5}


def test_ids_are_text_whatever_they_hold(cluster):
    ids = ["777", "a/b@1", "a%2Fb%401", "é 中", "x' or '1'='1", "two\nlines", "x" * 600]
    cluster.shop.add(dict.fromkeys(ids, 1000))
    items = cluster.client.start("refund_batch", [777, *ids[1:]]).result(60)["items"]
    assert [(item["order_id"], item["outcome"]) for item in items] == [(id, "refunded") for id in ids]
    assert len({key for id in ids for key in cluster.payments.paid[id]}) == len(ids)


def test_an_empty_batch_has_no_items(cluster):
    empty = {"items": [], "totals": {}, "amounts": {}, "summary": [], "warnings": []}
    assert cluster.client.start("refund_batch", []).result(60) == empty


def test_a_review_left_for_seven_days_is_denied(cluster, start):
    single, double = map(start, cluster.shop.orders([9000, 900_000]))
    [late] = single.requests()
    cluster.client.answer(double.requests()[0].id, YES, by="ana")
    double.requests()
    assert (late.deadline - late.opened_at).total_seconds() == WEEK
    cluster.skip(WEEK)
    with pytest.raises(OrchestratorError):
        cluster.client.answer(late.id, YES, by="ana")
    for result in (single.result(), double.result()):
        assert (result["outcome"], result["reason"]) == ("denied", "The review was not answered within 7 days")
    until(lambda: len(cluster.client.workers()) == 2)
