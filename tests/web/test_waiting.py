"""Signals, undo and schedules by HTTP and on the pages."""

import datetime as dt

import pytest

from orchestrator.testing import Harness
from tests.web.rig import Site

MODULES = [f"tests.waiting.test_{name}" for name in ("signals", "undo", "later")]


@pytest.fixture
def site():
    with Harness(*MODULES) as harness:
        harness.skip()
        yield (site := Site(harness))
        site.store.close()


def test_a_signal_by_http(site):
    api, run = site.api("dhl", "submit"), site.harness.start("returns", ["A", 60])
    run.wait()
    assert [(w["name"], w["key"]) for w in api.get(f"/api/runs/{run.id}").json()["signals"]] == [("parcel", "A")]
    body = {"name": "parcel", "key": "A", "value": {"grams": 410, "door_code": 4711}, "id": "e1"}
    answers = [api.post("/api/signals", json=body | change) for change in ({}, {}, {"id": "e2"}, {"key": ""})]
    assert [answer.status_code for answer in answers] == [201, 200, 201, 422]
    assert run.result() == 410
    (left,) = api.get("/api/signals").json()["items"]
    assert (left["id"], left["sent_by"]) == ("e2", "dhl") and "4711" not in str(left["value"])
    assert site.api().delete(f"/api/signals/{left['number']}").status_code == 204
    assert site.harness.signals() == []


def test_the_runs_page_leads_to_sending_its_signal(site):
    browser, run = site.browser(), site.harness.start("returns", ["<b>A", None])
    run.wait()
    page = browser.get(f"/runs/{run.id}").text
    assert "Waiting for a signal" in page and "<b>A" not in page and "key=%3Cb%3EA" in page
    form = {"csrf": browser.csrf, "name": "parcel", "key": "<b>A", "id": "once", "run_id": run.id}
    refused = browser.post("/signals", data=form | {"value": "{grams"})
    assert refused.status_code == 422 and "not valid JSON" in refused.text and "{grams" in refused.text
    for _ in range(2):
        assert browser.post("/signals", data=form | {"value": '{"grams": 1}'}).headers["location"] == f"/runs/{run.id}"
    assert (run.result(), site.harness.signals()) == (1, [])


def test_undoing_by_http_and_by_the_button(site):
    browser, runs = site.browser(), [site.harness.start("order", [name, "ask"]) for name in "pq"]
    site.harness.skip()
    assert "Undo and cancel" in browser.get(f"/runs/{runs[0].id}").text
    browser.post(f"/runs/{runs[0].id}/cancel", data={"csrf": browser.csrf, "undo": ""})
    assert site.api("omar").post(f"/api/runs/{runs[1].id}/cancel?undo=true").json()["undoing"]
    assert [(info.status, info.undone) for info in (run.wait() for run in runs)] == [("cancelled", 1)] * 2
    page = browser.get(f"/runs/{runs[0].id}").text
    assert ">undone<" in page and "take_back" in page
    failed = site.harness.start("order", ["bad"])
    failed.wait()
    assert "Retry" not in browser.get(f"/runs/{failed.id}").text


def test_schedules_and_later_starts_by_http(site):
    api, browser, path = site.api(), site.browser("omar"), "/api/schedules/a%2Fb"
    assert "Bad hour" in api.put(path, json={"flow": "noted", "cron": "0 24 * * *"}).text
    assert api.put(path, json={"flow": "noted", "every": 3600}).json()["set_by"] == "olga"
    assert api.post(f"{path}/pause").json()["paused"] and "Resume" in browser.get("/schedules").text
    assert api.post(f"{path}/resume").json()["next_at"]
    for _ in range(2):
        sent = browser.post("/schedules/a%2Fb/trigger", data={"csrf": browser.csrf, "nonce": "n"})
        assert sent.headers["location"] == "/runs/a%2Fb%40n"
    assert api.post(f"{path}/trigger").status_code == 409
    assert [s["latest_run"]["started_by"] for s in api.get("/api/schedules").json()["items"]] == ["omar"]
    assert [api.delete(path).status_code for _ in range(2)] == [204, 404]
    at = f"{site.harness.now() + dt.timedelta(days=1):%FT%TZ}"
    assert api.post("/api/runs", json={"flow": "noted", "at": at}).json()["starts_at"] == at
