"""Real workers, commands and pages, on a Redis that the release filled and a PostgreSQL that is killed."""

import csv
import io
import json
import re
import subprocess

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from orchestrator import Client
from orchestrator.store import archiving
from tests.records.rig import FLOWS, archive_text, ids, in_redis, redis_text, sql
from tests.support.cluster import KEYS, Cluster, until
from tests.support.postgres import Postgres
from tests.support.release import release_bin
from tests.web.rig import chromium, serve

MARKUP = "<img src=x onerror=alert(1)> 100%&'é"
RELEASED_FLOWS = """
from pydantic import BaseModel
from orchestrator import START, RequestInput, Sensitive, Workflow

class Card(BaseModel):
    holder: str
    pan: Sensitive[str]

def ask(node_input: Card):
    return RequestInput(message=f"Pay {node_input.holder}?", payload=node_input)

old = Workflow(name="old", edges=[(START, ask)])
"""
RELEASED_CLIENT = """
import sys
from orchestrator import Client

with Client() as client:
    run = client.start("old", {"holder": "Needle", "pan": "4111111111111111"}, run_id=sys.argv[1], by="ana")
    (request,) = run.wait(120).requests
    if sys.argv[2] == "answer":
        client.answer(request.id, "yes", by="ben")
        run.result(120)
    else:
        run.cancel(by="cy")
"""


def caught_up(c):
    until(lambda: (found := archiving.backlog(c.client._deployment_.store)) and not (found.owes or found.cause))


def test_it_takes_in_what_the_release_left_before_any_of_that_expires(tmp_path):
    (tmp_path / "released_flows.py").write_text(RELEASED_FLOWS)
    url = f"sqlite:///{tmp_path}/later/archive.db"
    with Cluster(["released_flows"], tmp_path, fsync="no") as c:

        def as_the_release(*arguments):
            command = [release_bin() / "python", "-c", RELEASED_CLIENT, *arguments]
            subprocess.run(command, env=c.env | {"PYTHONPATH": str(tmp_path)}, cwd=tmp_path, check=True)

        old = c.spawn("old", [release_bin() / "orchestrator", "worker", "--concurrency", "1"], PYTHONPATH=str(tmp_path))
        as_the_release("paid", "answer")
        old.terminate()
        old.wait(60)
        c.skip(40 * 86400)
        c.worker(1, ORCHESTRATOR_ARCHIVE_URL=url)
        until(lambda: "Cannot use the archive" in c.cli("archive").stdout)
        as_the_release("dropped", "cancel")
        assert in_redis(c.redis, "paid")
        (tmp_path / "later").mkdir()
        until(lambda: not in_redis(c.redis, "paid"))
        caught_up(c)
        assert sql(url, "select id, status from runs order by id") == [("dropped", "cancelled"), ("paid", "completed")]
        assert "4111111111111111" not in archive_text(url)
        with Client(c.url, archive_url=url) as client:
            assert client.run("paid").result() == "yes"
            assert [(e.action, e.by) for e in client.audit("paid")] == [("answer", "ben"), ("start", "ana")]
            assert not client.verify_audit().problems
        assert "without ORCHESTRATOR_ARCHIVE_URL" in c.cli("archive", "stop", "--yes").stderr
        c.kill(c.workers[0])
        c.skip(60)
        assert c.cli("archive", "stop", "--yes").returncode == 0 and not c.redis.hexists(KEYS.config, "archive")


@pytest.fixture(scope="module")
def c():
    with Postgres() as server, Cluster([FLOWS], fsync="no", archive_url=server.url(), retention_seconds=1000) as c:
        c.postgres, c.client = server, Client(c.url, archive_url=server.url())
        c.worker()
        c.address = serve(c)[1]
        c.token = c.cli("token", "create", "olga", "--role", "operate").stdout.strip()
        with httpx.Client(base_url=c.address, headers={"authorization": f"Bearer {c.token}"}, timeout=60) as c.api:
            yield c


def said(c, *arguments, code=0):
    done = c.cli(*arguments)
    assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def let_go(c, run_id):
    caught_up(c)
    c.skip(1001)
    until(lambda: not in_redis(c.redis, run_id))


def test_an_execution_whose_process_dies_keeps_its_labels(c):
    assert c.client.start("dying").wait(200).status == "failed"
    assert [x.status for x in c.client.find(step="die")] == ["failed"]


def test_an_orders_story_and_erasure_from_the_commands(c):
    said(c, "start", "reviews", '["Needle-1", "B"]', "--run-id", "march", "--label", "shop=eu", "--by", "ana")
    first, second = sorted(c.client.run("march").wait(60).requests, key=lambda r: r.payload["order"] == "B")
    c.client.answer(first, {"approve": True, "pin": "73910"}, by="ben")
    until(lambda: next(c.client.find(order="Needle-1")).status == "completed")
    assert "cancel it first" in said(c, "erase", "march", "--yes", code=2)
    story = said(c, "find", "order=Needle-1")
    assert re.search(r"march .*by ana.*shop=eu.*Pay Needle-1\?.*answered by ben.*out: true", story, re.DOTALL)
    assert "73910" not in story and "Pay B" not in story
    c.client.answer(second, {"approve": False}, by="cy")
    c.client.run("march").result(60)
    let_go(c, "march")
    assert said(c, "find", "order=Needle-1").splitlines()[1:] == story.splitlines()[1:]
    assert "order" in said(c, "show", "march") and json.loads(said(c, "export", "march", "--json"))
    assert [run["id"] for run in json.loads(said(c, "list", "--label", "order=B", "--json"))] == ["march"]
    trail = csv.DictReader(io.StringIO(said(c, "audit", "--label", "order=B", "--action", "answer")))
    assert [entry["by"] for entry in trail] == ["cy"]
    assert "Add --yes" in said(c, "erase", "march", code=2)
    assert said(c, "erase", "march", "--yes", "--by", "bo") == "The run march is erased.\n"
    with Client(c.url) as plain:
        assert "Needle" not in archive_text(c.postgres.url()) + redis_text(plain._deployment_.store.redis)
    assert "The chain holds" in said(c, "audit", "verify")


def test_many_runs_are_counted_before_they_are_changed(c):
    for n in range(3):
        body = {"flow": "batch", "input": ["bad"], "run_id": f"bad {n}", "labels": {"day": "mon" if n else "sun"}}
        assert c.api.post("/api/runs", json=body).json()["labels"] == body["labels"]
        c.client.run(f"bad {n}").wait(60)
    assert "2 runs match" in said(c, "retry", "--label", "day=mon", code=2)
    assert "either a run's id, or filters" in said(c, "retry", "--yes", code=2)
    assert not list(c.client.audit(action="retry"))
    assert "bad 1  retried\nbad 2  retried\n" in said(c, "retry", "--label", "day=mon", "--yes")
    counted = c.api.get("/api/many/retry", params={"label": ["day=sun", "order=bad"]}).json()
    assert counted == {"count": 1, "run_ids": ["bad 0"]}
    results = c.api.post("/api/many/retry", json={"run_ids": ["bad 0", "none"]}).json()["items"]
    assert [result["changed"] for result in results] == [True, False]
    assert c.api.get("/api/many/cancel").status_code == c.api.get("/api/executions?label=x").status_code == 422


def test_the_pages_tell_a_story_and_erase(c):
    run = c.client.start("reviews", [MARKUP], run_id="odd", labels={"note": MARKUP})
    c.client.answer(run.wait(60).requests[0], {"approve": True}, by="ben")
    run.result(60)
    with sync_playwright() as playwright:
        page = chromium(playwright).new_page(
            base_url=c.address, extra_http_headers={"authorization": f"Bearer {c.token}"}
        )
        page.on("dialog", lambda dialog: dialog.accept())
        for text in (f"order={MARKUP}", f" {MARKUP} "):
            page.goto("/audit")
            page.get_by_role("searchbox").fill(text)
            page.keyboard.press("Enter")
            expect(page.locator("h1")).to_contain_text(MARKUP)
            if text[0] == " ":
                page.get_by_text("Also found as").get_by_role("link").click()
            expect(page.locator(".decision")).to_contain_text("answered by ben")
            assert page.locator("img").count() == 0
            let_go(c, "odd")
        page.locator(".decision a").click()
        expect(page.locator("main")).to_contain_text(f"Pay {MARKUP}?")
        page.get_by_role("searchbox").fill("odd")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="review", exact=True).click()
        expect(page.locator(".chip")).to_have_text(f"order {MARKUP}")
        page.go_back()
        page.get_by_text("Erase this run's data").click()
        page.get_by_role("button", name="Erase").click()
        page.get_by_role("link", name="odd").click()
        expect(page.locator("main")).to_contain_text("data was erased")
    assert not list(c.client.runs(labels={"note": MARKUP}))


def test_postgresql_is_killed_and_catches_up(c):
    c.client.start("same", 0, run_id="before").result(60)
    let_go(c, "before")
    c.postgres.kill()
    try:
        assert c.client.start("same", 1, run_id="during").result(60) == 1
        c.skip(1001)
        until(lambda: (backlog := archiving.backlog(c.client._deployment_.store)).problem and backlog.served)
        assert float(re.search(r"^orchestrator_archive_lag_seconds (.*)", c.api.get("/metrics").text, re.M)[1]) > 1000
        assert re.search(r"problem +archive +The archive is [\d,]+ s behind", said(c, "doctor", code=1))
        listed = c.api.get("/api/runs").json()
        assert listed["items"][0]["id"] == "during" and "Older records are left out" in listed["missing"]
        assert f":{c.postgres.password}@" not in listed["missing"]
        assert c.api.get("/api/audit/export").status_code == 503
    finally:
        c.postgres.start()
    until(lambda: not in_redis(c.redis, "during"))
    assert ids(c.client.runs(flow="same")) == ["during", "before"]
