import collections
import json
import types

import pytest
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.metrics import exposition
from tests.integration.sending import FLOWS, INBOUND
from tests.support.cluster import Cluster, until

CARD = "4111-1111-1111-1111"


def metrics(cluster):
    body, kind = exposition(cluster.client._deployment_.store)
    assert kind.startswith("text/plain")
    return {
        (sample.name.removeprefix("orchestrator_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(body.decode())
        for sample in family.samples
    }


@pytest.fixture(scope="module")
def story():
    """A purchase over two workers that replay from the top, a run that fails and is retried, and a stuck one."""
    with Cluster([FLOWS, "tests.integration.traced_flows"], fsync="no", replay_cache=0) as c:
        c.env["OTEL_BSP_SCHEDULE_DELAY"] = "600000"  # So spans arrive only if a stopping worker sends them.
        seen = types.SimpleNamespace(empty=metrics(c))
        c.worker(1, queues="orchestrator")
        run = c.client.start("purchase", {"name": "Zoë", "card": CARD}, run_id="100%s")
        (request,) = run.wait(60).requests
        mendable = c.client.start("mendable", run_id="mendable")
        assert mendable.wait(60).status == "failed"
        assert c.client.start("erratic").wait(60).status == "stuck"
        c.redis.lpush(INBOUND, "rubbish")
        seen.waiting = until(lambda: (found := metrics(c))["parked_messages",] and found)
        c.client.answer(request.id, "yes", by="ana")
        until(lambda: metrics(c).get(("backlog", "payments")))
        c.skip(5)
        seen.unserved = until(lambda: (found := metrics(c))["workers",] and found)
        c.worker(1, queues="payments", ROLE="payments")
        assert run.result(60) == "paid"
        mendable.retry()
        mendable.result(60)
        seen.done, seen.hits = metrics(c), c.hits(FLOWS)
        for worker in c.workers:
            worker.terminate()
        for worker in c.workers:
            worker.wait(60)
        seen.log = "".join(map(c.log, c.workers))
        seen.text = (c.folder / "spans").read_text()
    traces = collections.defaultdict(list)
    for span in map(json.loads, seen.text.splitlines()):
        traces[span["context"]["trace_id"]].append(span)
    seen.traces = sorted(traces.values(), key=len, reverse=True)
    return seen


def outline(spans):
    """Each span as its path of names and whether it is an error."""
    by_id = {span["context"]["span_id"]: span for span in spans}
    assert len(by_id) == len(spans)

    def path(span):
        return f"{path(by_id[span['parent_id']])}/{span['name']}" if span["parent_id"] else span["name"]

    return sorted((path(span), span["status"]["status_code"] == "ERROR") for span in spans)


def test_a_run_is_one_trace_to_which_replays_and_pauses_add_nothing(story):
    purchase, _, _ = story.traces
    assert outline(purchase) == [
        ("purchase", False),
        ("purchase/checkout", False),
        ("purchase/checkout/ask", False),
        ("purchase/checkout/charge", False),
        ("purchase/checkout/charge/charge attempt", True),
        ("purchase/checkout/charge/gateway call", False),
        ("purchase/checkout/charge/gateway call", False),
        ("purchase/checkout/pay", False),
        ("purchase/checkout/prepare", False),
    ]
    spans = {span["name"]: span for span in purchase}
    assert spans["pay"]["attributes"]["orchestrator.worker"] != spans["charge"]["attributes"]["orchestrator.worker"]
    assert spans["pay"]["attributes"]["orchestrator.execution_id"] == "100%s/purchase@1/checkout@1/pay@1"
    assert [event["name"] for event in spans["ask"]["events"]] == ["request opened", "request answered"]
    assert spans["purchase"]["start_time"] <= spans["charge"]["start_time"] < spans["purchase"]["end_time"]


def test_a_retried_run_stays_in_its_trace(story):
    assert outline(story.traces[1]) == [
        ("mendable", True),
        ("mendable/fail_once", True),
        ("mendable/fail_once/fail_once", False),
        ("mendable/mendable", False),
    ]


def test_a_stuck_run_is_reported(story):
    errors = {span["name"]: span["attributes"].get("error.type") for span in story.traces[2]}
    assert errors == {"note": None, "wander stuck": "stuck"}
    assert "/erratic@1/wander@1] The run is stuck" in story.log


def test_log_lines_name_the_execution_and_a_replay_repeats_none(story):
    checkout = "[100%s/purchase@1/checkout@1"
    assert story.log.count("checkout begins") == story.log.count(f"{checkout}] checkout begins") == 1
    assert story.log.count("checkout goes on") == 1
    assert story.log.count(f"{checkout}/charge@1] charging Zoë on ********") == 2
    assert f"{checkout}/charge@1] Attempt 1 failed" in story.log
    assert "[mendable/mendable@1/fail_once@1] Failed: ValueError: not yet\nTraceback" in story.log


def test_sensitive_values_reach_neither_logs_nor_spans(story):
    assert "card='********'" in story.log and "ConnectionError: gateway dropped ********" in story.text
    assert "the gateway failed\nTraceback" in story.log
    assert CARD not in story.log + story.text


def test_metrics(story):
    assert story.empty["backlog", "orchestrator"] == story.empty["workers",] == 0
    expected = {
        ("open_requests", "purchase"): 1,
        ("runs", "purchase", "waiting"): 1,
        ("runs", "mendable", "failed"): 1,
        ("node_retries_total", "purchase", "charge"): 1,
        ("node_failures_total", "mendable", "fail_once"): 1,
        ("slots", "orchestrator"): 1,
        ("stuck_runs",): 1,
        ("parked_messages",): 1,
    }
    assert {name: story.waiting[name] for name in expected} == expected
    assert story.done["open_requests", "purchase"] == story.done["oldest_request_seconds",] == 0


def test_a_node_with_a_queue_waits_for_that_queues_worker(story):
    assert (story.unserved["backlog", "payments"], story.unserved["slots", "payments"]) == (1, 0)
    assert story.unserved["oldest_due_seconds", "payments"] >= 5
    assert (story.done["backlog", "payments"], story.done["oldest_due_seconds", "payments"]) == (0, 0)
    assert [label for label in story.hits.elements() if label.startswith("pay")] == ["pay payments"]
