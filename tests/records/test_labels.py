"""Labels, and finding by them in Redis."""

import asyncio
import datetime as dt

import pytest

from orchestrator import AsyncClient, LimitError, NodeError, WorkflowDataError
from tests.faults import rig
from tests.records.rig import approve_all, expire, ids
from tests.support.cluster import KEYS


def test_one_item_of_a_batch_is_found_and_a_run_by_any_of_its_labels(plain):
    plain.start("batch", [f"A-{n}" for n in range(250)], run_id="march", labels={"shop": "eu"}).result()
    plain.start("batch", ["A-7", "B-1"], run_id="april", labels={"shop": "us"}).result()
    found = [(x.run_id, x.node, x.status, x.output) for x in plain.find(order="A-7", outcome="paid")]
    assert found == [(id, "settle", "completed", "paid A-7") for id in ("april", "march")]
    assert len({(x.run_id, x.id) for x in plain.find(outcome="paid")}) == 252
    assert not list(plain.find(outcome="open")) and not list(plain.runs(labels={"outcome": "open"}))
    assert ids(plain.runs(labels={"outcome": "paid"})) == ["april", "march"]
    assert [run.labels for run in plain.runs(labels={"order": "A-7", "shop": "eu"})] == [{"shop": "eu"}]
    assert not list(plain.runs(labels={"order": "B-1", "shop": "eu"}))


def test_an_execution_keeps_its_labels_through_a_failure_a_timeout_and_a_retry(plain):
    for flow, given in (("batch", ["bad-1"]), ("hanging", None), ("flaky", None)):
        plain.start(flow, given).wait()
    assert [(x.status, x.error) for x in plain.find(order="bad-1")] == [("failed", "ValueError: bad-1 is no order")]
    assert [x.status for x in plain.find(step="hang")] == ["failed"]
    assert [x.labels["attempt"] for x in plain.find(step="flaky")] == ["2"]
    assert not list(plain.find(attempt="1"))


def test_the_story_of_an_order_is_there_while_its_batch_is_open(plain):
    run = plain.start("reviews", ["A", "B"])
    first = next(request for request in run.wait().requests if request.payload["order"] == "A")
    plain.answer(first.id, {"approve": True, "pin": "73910"}, by="ben")
    plain.deploy()
    assert run.wait().status == "waiting"
    done, waiting = plain.story(order="A"), plain.story(order="B")
    assert [(d.answered_by, d.answer) for d in done.decisions] == [("ben", {"approve": True, "pin": "********"})]
    assert [(x.status, x.output) for x in done.executions] == [("completed", True)]
    assert ([x.status for x in waiting.executions], [d.status for d in waiting.decisions]) == (["waiting"], ["open"])


def test_find_is_newest_first_also_when_the_older_run_labels_later(plain):
    old = plain.start("same", 1, run_id="old")
    plain.start("same", 2, run_id="new")
    lost = plain._store.redis.rpop(KEYS.outbox)
    plain.run("new").result()
    plain._store.redis.lpush(KEYS.outbox, lost)
    old.result()
    assert [x.run_id for x in plain.find(kind="echo")] == ["old", "new"]
    assert ids(plain.runs(labels={"kind": "echo"})) == ["new", "old"]


@pytest.mark.parametrize(
    ("labels", "error", "words"),
    [
        ({"order": 7}, WorkflowDataError, "must be text"),
        ({"order": ""}, WorkflowDataError, "empty"),
        ({"order": "a\nb"}, WorkflowDataError, "control character"),
        ({"a=b": "c"}, WorkflowDataError, "name is up to"),
        ({"n" * 65: "c"}, WorkflowDataError, "name is up to"),
        ({"order": "x" * 201}, LimitError, "limit of 200"),
        ({f"n{n}": "x" for n in range(21)}, LimitError, "limit of 20"),
    ],
)
def test_a_bad_label_is_refused_wherever_it_is_given(plain, labels, error, words):
    for call in (
        lambda: plain.start("same", labels=labels),
        lambda: plain.runs(labels=labels),
        lambda: plain.find(**labels),
    ):
        with pytest.raises(error, match=words):
            call()
    assert not list(plain.runs())
    with pytest.raises(NodeError, match=words):
        plain.start("told", [{name: value} for name, value in labels.items()]).result()


def test_a_sensitive_value_does_not_become_a_label(plain):
    run = plain.start("card", {"holder": "Ada", "pan": "4111111111111111"})
    assert "number holds a sensitive value" in run.wait().warnings[0]
    assert next(plain.find(holder="Ada")).labels == {"holder": "Ada", "number": "********"}
    with pytest.raises(WorkflowDataError, match="pan is a sensitive field"):
        plain.start("same", labels={"pan": "4111111111111111"})


def test_runs_are_filtered_by_flow_status_and_time(plain):
    runs = []
    for n in range(6):
        runs.append(plain.start("batch" if n % 2 else "same", ["bad" if n == 3 else "ok"], run_id=str(n)).wait())
        plain.skip(10)
    assert ids(plain.runs(flow="batch", status="completed")) == ["5", "1"]
    for a in range(6):
        for b in range(a, 6):
            found = plain.runs(since=runs[a].started_at, until=runs[b].started_at)
            assert ids(found) == [str(n) for n in reversed(range(a, b))]
    assert len(list(plain.runs(since=dt.timedelta(days=1), until=dt.date(9999, 1, 1)))) == 6
    for bad in ({"status": "done"}, {"since": dt.datetime(2026, 1, 1)}, {"until": "today"}):
        with pytest.raises(WorkflowDataError, match=next(iter(bad))):
            plain.runs(**bad)


def test_expiry_leaves_nothing_in_the_index(plain):
    plain.start("batch", [f"A-{n}" for n in range(700)], labels={"shop": "eu"}).result()
    approve_all(plain, plain.start("reviews", ["A"]))
    expire(plain)
    assert rig.left_by_runs(plain) == []


def test_many_runs_are_retried_or_cancelled_with_a_result_for_each(plain):
    plain.start("batch", ["bad"], run_id="failed", labels={"day": "mon"}).wait()
    plain.start("reviews", ["A"], run_id="open", labels={"day": "mon"}).wait()
    outcomes = plain.cancel_runs(plain.runs(labels={"day": "mon"}), by="olga")
    assert [(o.run_id, o.changed) for o in outcomes] == [("open", True), ("failed", False)]
    assert [o.changed for o in plain.retry_runs(["failed", "nobody"], by="olga")] == [True, False]
    assert [(e.action, e.run_id) for e in plain.audit(by="olga")] == [("retry", "failed"), ("cancel", "open")]


def test_the_asynchronous_client_has_it_all(plain):
    plain.start("batch", [f"A-{n}" for n in range(120)], run_id="march").result()

    async def use():
        async with AsyncClient(plain.redis_url) as client:
            await client.start("same", run_id="next", labels={"self": "x"})
            assert [run.id async for run in client.runs(labels={"self": "x"})] == ["next"]
            assert len([x async for x in client.find(outcome="paid")]) == 120
            assert ids((await client.story(order="A-1")).runs) == ["march"]
            await client.run("march").erase(by="bo")
            return [entry.by async for entry in client.audit(action="erase")]

    assert asyncio.run(use()) == ["bo"]
