"""The refund flows under other settings, and while workers come and go."""

import pytest

from orchestrator import NotAllowedError, OrchestratorError
from tests.refunds.shops import deployment, outcomes, start_workers
from tests.support.cluster import until
from tests.support.payments import HOLD

YES = {"approve": True}


def workers_used(cluster, run):
    """The names of the workers that ran the batch's items."""
    views = cluster.client._deployment_.views
    [batch] = views.children(run.id)
    return {item.worker.partition("@")[0] for item in views.children(run.id, batch.id, limit=2000)}


def test_2000_orders_on_two_workers_with_a_restart_during_the_pause():
    with deployment() as cluster:
        shop, payments = cluster.shop, cluster.payments
        amounts = [600_000 if n == 1000 else 9000 + n if n % 100 == 7 else 1000 + n for n in range(1980)]
        cents = dict(zip(shop.orders(amounts), amounts, strict=True))
        ids = [*cents, *shop.orders([1000] * 20, age=45)]
        reviewed = {id for id in cents if cents[id] >= 5000}
        workers = start_workers(cluster, 2)
        run = cluster.client.start("refund_batch", ids)

        paused = run.wait(200)
        assert (paused.status, len(paused.requests)) == ("waiting", len(reviewed) + 1)
        assert {request.payload["order_id"] for request in paused.requests} == reviewed
        assert payments.calls.keys() == shop.ledger().keys() == cents.keys() - reviewed
        assert workers_used(cluster, run) == {worker.name for worker in workers}

        workers[0].terminate()
        cluster.kill(workers[1])
        workers[0].wait(60)
        start_workers(cluster, 2)
        assert run.info().requests == paused.requests
        for number, request in enumerate(paused.requests):
            cluster.client.answer(request.id, YES, by=f"reviewer-{number}")
        output = run.result(200)
        assert [item["order_id"] for item in output["items"]] == ids
        assert output["totals"] == {"refunded": 1980, "denied": 20}
        paid = {id: {f"refund-{id}": amount} for id, amount in cents.items()}
        assert shop.ledger() == payments.paid == paid

        again = cluster.client.start("refund_batch", ids).result(200)
        assert again["totals"] == {"already_refunded": 1980, "denied": 20}
        assert (shop.ledger(), sum(map(len, payments.calls.values()))) == (paid, 1980)


def test_a_worker_killed_in_mid_payment_pays_once_and_reports_the_refund():
    with deployment(lease_seconds=2) as cluster:
        small, large = cluster.shop.orders([1000, 9000])
        cluster.payments.script.update({small: [HOLD], large: [HOLD]})
        cluster.env["PAYMENTS_TIMEOUT_SECONDS"] = "120"
        worker = cluster.worker(slots=3)
        run = cluster.client.start("refund_batch", [small, large])
        cluster.client.answer(until(cluster.client.requests)[0].id, YES, by="ana")
        until(lambda: len(cluster.payments.paid) == 2)
        cluster.kill(worker)
        cluster.shop.chargeback(small)  # too late to deny: the money has left
        cluster.worker(slots=1)
        assert outcomes(run.result(90)) == ["refunded", "refunded"]
        assert cluster.payments.calls == {id: [f"refund-{id}"] * 2 for id in (small, large)}
        assert cluster.shop.ledger() == cluster.payments.paid


@pytest.fixture(scope="module")
def strict():
    with deployment() as cluster:
        cluster.env |= {"REFUND_EXCLUDE_STARTER": "true", "PAYMENTS_QUEUE": "payments"}
        cluster.worker(slots=1, queues="orchestrator")
        yield cluster


def test_the_starter_can_be_barred_from_reviewing(strict):
    run = strict.client.start("refund_batch", strict.shop.orders([9000, 900_000]), by="sam")
    requests = run.wait(60).requests
    assert len(requests) == 3
    for request in requests:
        with pytest.raises(NotAllowedError):
            strict.client.answer(request.id, YES, by="Sam")
        with pytest.raises(OrchestratorError):
            strict.client.answer(request.id, YES)
    for request in requests:
        if not request.roles or request.roles == ["finance"]:
            strict.client.answer(request.id, {"approve": False}, by="ana")
    assert outcomes(run.result(60)) == ["denied", "denied"]


def test_only_the_workers_of_the_payments_queue_pay(strict):
    small, large = strict.shop.orders([1000, 9000])
    run = strict.client.start("refund_batch", [small, large], by="sam")
    strict.client.answer(until(lambda: strict.client.requests(run.id))[0].id, YES, by="ana")
    assert strict.client.start("refund", strict.shop.order(age=40)).result(60)["outcome"] == "denied"
    assert not strict.payments.calls
    strict.worker(slots=1, queues="payments")
    assert outcomes(run.result(60)) == ["refunded", "refunded"]
