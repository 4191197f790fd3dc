"""Runs, payments and shops that the release's own flows and worker left, under these flows."""

from collections import Counter

import pytest

from tests.refunds.shops import FLOWS, days_ago, outcomes
from tests.support.cluster import Cluster, until
from tests.support.payments import DROP, FAILED, PENDING
from tests.support.release import release_bin

YES = {"approve": True}


@pytest.fixture
def cluster(store, service):
    with Cluster(FLOWS, fsync="no") as cluster:
        cluster.env |= {"SHOP_DATABASE_URL": store.url, "PAYMENTS_URL": service.url, "PAYMENTS_MAX_ATTEMPTS": "3"}
        cluster.env["PAYMENTS_KEY_HOURS"] = "48"  # the release's attempts count from midnight, whenever this runs
        yield cluster


def released_worker(cluster):
    command = [release_bin() / "orchestrator", "worker", "--name", "released", "--concurrency", "2"]
    worker = cluster.spawn("released", command, PYTHONPATH="", ORCHESTRATOR_FLOWS="flows.refund,flows.refund_batch")
    cluster.await_ready(worker)
    return worker


def finish(cluster, run, answer=lambda request: YES):
    while (info := run.wait(120)).status == "waiting":
        for request in info.requests:
            cluster.client.answer(request.id, answer(request), by=f"reviewer {request.roles}")
    assert info.status == "completed", info.error
    return info.output


def test_what_the_release_left_open_is_finished_and_paid_once(cluster, store, service):
    cents = [1000, 9000, 900_000, 1100, 1200, 1300, 1400, 12_000, 1500]
    ids = small, large, two, retrying, forgotten, gave_up, refused, yen, odd = store.orders(cents)
    single, single_retrying = store.orders([9500, 1600])
    store.set(yen, currency="JPY")
    service.retry_after = "300"
    service.script.update({id: [DROP, 429] for id in (retrying, forgotten, single_retrying)})
    service.script.update({gave_up: [DROP] * 3, refused: [402]})
    old = released_worker(cluster)
    rows = [{"order_id": small, "amount": "1.00"}, *ids[1:-1], {"order_id": odd, "amount": "a lot"}]
    batch = cluster.client.start("refund_batch", rows)
    singles = [cluster.client.start("refund", id) for id in (single, single_retrying)]
    until(lambda: len(cluster.client.requests()) == 5 and not any(service.script.values()) and odd in store.ledger())
    [finance] = [request for request in cluster.client.requests() if request.roles == ["finance"]]
    assert "amount" not in finance.response_schema["properties"]  # so it is the release that asks
    cluster.client.answer(finance.id, YES, by="ana")
    old.terminate()
    old.wait(60)
    store.sql("update refund_attempts set started_on = :on where order_id = :id", {"id": forgotten, "on": days_ago(5)})

    assert cluster.cli("check").returncode == 0
    cluster.worker()
    cluster.skip(301)
    asked = []

    def answer(request):
        asked.append((request.payload["order_id"], request.message.split(" for ")[0]))
        return {"paid": True} if request.message.startswith("Was") else YES

    output = finish(cluster, batch, answer)
    assert outcomes(output) == ["refunded"] * 5 + ["unknown", "failed", "refunded", "refunded"]
    assert Counter(asked) == {
        (large, "Refund 90.00 USD"): 1,
        (two, "Refund 9,000.00 USD"): 1,
        (forgotten, "Was the refund of 12.00 USD"): 1,
        (yen, "Refund 120.00 USD"): 1,
        (yen, "Refund ¥12,000"): 2,
    }
    assert "amounts were not read" in output["warnings"][-1] and output["amounts"]["refunded"]["JPY"] == 12_000
    assert [finish(cluster, run)["outcome"] for run in singles] == ["refunded"] * 2
    assert outcomes(cluster.client.start("refund_batch", [gave_up, small]).result(60)) == [
        "refunded",
        "already_refunded",
    ]
    due = dict(zip([*ids, single, single_retrying], [*cents, 9500, 1600], strict=True))
    assert store.ledger() == service.paid == {id: {f"refund-{id}": due[id]} for id in due if id != refused}
    assert len(service.calls[forgotten]) == 2


def test_a_released_worker_and_a_new_one_share_the_shop_and_the_runs(cluster, store, service):
    parts, yen = store.orders([9000] * 10), [store.set(id, currency="JPY") for id in store.orders([4000] * 5)]
    pending, failed = store.orders([9000] * 2)
    service.script.update({pending: [PENDING], failed: [FAILED]})
    cluster.worker()
    rows = [*({"order_id": id, "amount": 80} for id in [*parts, pending, failed]), *yen]
    new_batch = cluster.client.start("refund_batch", rows)
    assert len(new_batch.wait(120).requests) == 22
    released_worker(cluster)

    plain = store.orders([1000] * 60 + [9000] * 6)
    service.script.update({id: [DROP] for id in plain[::5]})
    racing = [cluster.client.start("refund_batch", plain) for _ in range(3)]
    output = finish(cluster, new_batch, lambda request: YES | {"amount": 70})
    assert output["totals"] == {"refunded": 15, "pending": 1, "failed": 1}
    seen = Counter((item["order_id"], item["outcome"]) for run in racing for item in finish(cluster, run)["items"])
    assert seen == {(id, "refunded"): 1 for id in plain} | {(id, "already_refunded"): 2 for id in plain}
    due = dict.fromkeys(parts, 7000) | dict.fromkeys(yen, 70) | dict(zip(plain, [1000] * 60 + [9000] * 6, strict=True))
    assert store.ledger() == service.paid == {id: {f"refund-{id}": cents} for id, cents in due.items()}
    by_release = store.sql("select count(*) from refund_attempts where service is null")[0][0]
    assert 0 < by_release < len(plain)
