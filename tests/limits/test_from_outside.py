"""Limits, priority and pause in the HTTP API, the pages, the metrics and the commands."""

import json
import re

import pytest
from typer.testing import CliRunner

from orchestrator import START, Limit, NotFoundError, Workflow, node
from orchestrator.cli import app
from orchestrator.worker.celery.start_message import start_or_park
from tests.limits.watching import limit
from tests.web.rig import Site

began = []


def pay(node_input):
    began.append(node_input)


gateway = Limit("gateway", rate=2, per=60, concurrency=5)
paying = Workflow(name="paying", edges=[(START, node(pay, parallel_worker=True, limits=[gateway]))])


@pytest.fixture
def run(h):
    started = h.start(paying, list(range(5)), "batch")
    h.skip()
    return started


def test_the_api(h, run):
    api = Site(h).api()
    assert api.get("/api/limits").json()["items"] == [
        {"name": "gateway", "rate": 2, "per": 60, "concurrency": 5, "paused": False, "running": 0, "waiting": 3,
         "changed": False, "declared": {"rate": 2, "per": 60, "concurrency": 5}}
    ]  # fmt: skip
    assert api.post("/api/limits/gateway", json={"rate": 3, "paused": True}).json()["rate"] == 3
    assert api.post("/api/limits/gateway", json={"rate": 0}).json()["detail"].endswith("pause the limit.")
    assert api.post("/api/limits/gateway", json={"rate": True}).status_code == 422
    metrics = api.get("/metrics").text
    for field, value in (("waiting", 3), ("paused", 1), ("rate", 3), ("per_seconds", 60)):
        assert f'orchestrator_limit_{field}{{limit="gateway"}} {value}.0' in metrics
    assert api.post("/api/limits/gateway/reset").status_code == 204 and not limit(h, "gateway").changed
    assert [api.post(f"/api/runs/batch/{verb}").json()["paused"] for verb in ("pause", "resume")] == [True, False]
    assert api.post("/api/runs", json={"flow": "paying", "input": [], "priority": "low"}).json()["priority"] == "low"
    done = [(entry["action"], entry["by"]) for entry in api.get("/api/audit").json()["items"][1:5]]
    assert done == [(action, "olga") for action in ("resume", "pause", "reset_limit", "set_limit")]


def test_the_age_of_the_backlog_counts_runs_that_have_no_message_yet(h, run):
    for _ in range(6):
        h.start(paying, [], priority="low")
    worker = h._simulation_().worker
    worker.move_clock(100)
    for _ in range(20):
        h.start(paying, [], priority="high")
    for _ in range(15):
        worker.take_message()
    age = re.search(r'oldest_due_seconds\{queue="orchestrator"\} (\S+)', Site(h).api().get("/metrics").text)[1]
    assert 100 <= float(age) < 200


def test_the_pages(h, run):
    person = Site(h).browser()

    def post(path, **form):
        return person.post(path, data=form | {"csrf": person.csrf}, follow_redirects=True)

    assert "2 in 60 s, 5 at once" in person.get("/limits").text
    assert 'for <a href="/limits">gateway</a>' in person.get("/runs/batch").text
    refused = post("/limits/gateway", rate="1,5")
    assert refused.status_code == 422 and "such as 25" in refused.text and 'value="1,5"' in refused.text
    assert "2 in 60 s, 1 at once" in post("/limits/gateway", concurrency="1").text
    assert "Reset and resume" in post("/limits/gateway", action="pause").text
    assert "until it is resumed" in post("/runs/batch/pause").text
    assert "Resume" not in post("/runs/batch/resume").text
    assert 'action="/limits/gateway"' not in Site(h).browser("rita", "review").get("/limits").text


def test_the_commands(h, run):
    def cli(*arguments):
        done = CliRunner().invoke(app, arguments, env={"ORCHESTRATOR_REDIS_URL": h.redis_url}, catch_exceptions=False)
        return " ".join(done.output.split())

    assert cli("limits").endswith("gateway 2 in 60 s, 5 at once 0 3")
    assert "3 a second, 5 at once 0 3 changed from 2 in 60 s" in cli("limits", "set", "gateway", "--rate=3", "--per=1")
    assert "orchestrator limits resume gateway" in cli("limits", "pause", "gateway")
    assert cli("show", "batch").count("waits for the limit gateway") == 3
    assert json.loads(cli("limits", "reset", "gateway", "--json"))["paused"] is False
    with pytest.raises(NotFoundError):
        cli("limits", "pause", "gate")
    assert "orchestrator resume batch" in cli("pause", "batch") and "running, paused" in cli("list")
    assert cli("resume", "batch") == "The run batch is running."
    assert json.loads(cli("start", "paying", "[]", "--priority", "high", "--json"))["priority"] == "high"


def test_a_start_message_takes_a_priority(h, run):
    body = json.dumps([[], {"flow": "paying", "input": [], "run_id": "sent", "priority": "high"}, {}])
    message = json.dumps({"headers": {"task": "orchestrator.start"}, "body": body}).encode()
    assert start_or_park(h._store, h._settings, message) is None and h.run("sent").info().priority == "high"
