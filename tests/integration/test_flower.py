"""Real Flower, watching one `orchestrator worker` and one `celery -A workers worker`."""

import contextlib
import sys

import httpx
import pytest

from tests.integration.sending import FLOWS, result, sender
from tests.support.cluster import Cluster, free_port, until

CELERY = [sys.executable, "-m", "celery", "-A", "workers"]


@pytest.fixture(scope="module")
def watched():
    with Cluster([FLOWS], fsync="no", task_events=True) as c:
        port = free_port()
        options = ["--address=127.0.0.1", f"--port={port}", "--basic-auth=ops:secret", "--read-only"]
        c.spawn("flower", [*CELERY, "flower", *options])
        plain = c.spawn("plain", [*CELERY, "worker", "--hostname", "plain@test", "--concurrency", "1"])
        c.worker(1)
        c.await_ready(plain)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", auth=("ops", "secret"), trust_env=False) as flower:

            def hears_both():
                with contextlib.suppress(httpx.TransportError):
                    return sum(flower.get("/api/workers?status=1").json().values()) == 2

            until(hears_both, 120, "Flower")
            yield c, flower


def ended(flower, name, count):
    def find():
        tasks = list(flower.get("/api/tasks", params={"taskname": name}).json().values())
        return sum(task["state"] in ("SUCCESS", "FAILURE") for task in tasks) >= count and tasks

    return until(find, 60, f"{count} of {name}")


def test_a_batchs_nodes_are_found_by_name_on_two_workers(watched):
    c, flower = watched
    with sender(c.url) as send:
        send("orders", [f"PRIVATE-{n}" for n in range(8)], "december")
    assert result(c, "december")[7] == "checked PRIVATE-7"
    checks, (root,) = ended(flower, "check_order", 8), ended(flower, "orders", 1)
    assert len(checks) == 8
    assert {task["worker"] for task in checks} == {worker.name for worker in c.client.workers()}
    for task in checks:
        assert (task["args"], task["state"], task["root_id"]) == ("december", "SUCCESS", root["uuid"])
        assert task["runtime"] > 0 and task["started"]
        assert flower.get(f"/api/task/info/{task['parent_id']}").json()["name"] == "each_order"
    found = flower.get("/api/tasks", params={"search": "args:december name:check_order"}).json()
    assert found.keys() == {task["uuid"] for task in checks}
    page = flower.get(f"/task/{checks[0]['uuid']}").text
    assert "check_order" in page and "december" in page
    assert "PRIVATE" not in page + flower.get("/api/tasks").text


def test_a_failed_node_shows_as_failed_without_its_data(watched):
    c, flower = watched
    assert c.client.start("declined", "PRIVATE-account", run_id="unlucky").wait(60).status == "failed"
    attempts = ended(flower, "decline", 2)
    assert [(task["state"], task["args"]) for task in attempts] == [("FAILURE", "unlucky")] * 2
    assert "LookupError" in attempts[0]["exception"]
    assert sorted(task["state"] for task in ended(flower, "declined", 2)) == ["FAILURE", "SUCCESS"]
    assert "PRIVATE" not in flower.get("/api/tasks").text + flower.get("/api/workers?refresh=1").text


def test_a_small_run_and_an_answer_do_not_stand_behind_a_big_batch(watched):
    c, _ = watched
    paused = c.client.start("approval")
    (request,) = paused.wait(60).requests
    big = c.client.start("big", list(range(3000)))
    until(lambda: c.hits(FLOWS)["grind"] > 20)
    before = c.hits(FLOWS)["grind"]
    small = c.client.start("single", "small")
    c.client.answer(request.id, "answered", by="ana")
    assert (small.result(60), paused.result(60)) == ("small", "answered")
    assert c.hits(FLOWS)["grind"] - before < 300
    big.cancel()
