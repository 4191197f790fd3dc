"""Real processes: a worker, `orchestrator serve` without the flows' code, a browser and schemathesis."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from orchestrator.store import access
from orchestrator.store.connection import Store
from tests.support.cluster import Cluster, until
from tests.web.rig import FLOWS, serve, signed_in

IBAN, CODE = "PT50000201231234567890154", "sesame-4711"


@pytest.fixture(scope="module")
def cluster():
    with Cluster(["flows.refund_batch", FLOWS], fsync="no") as cluster:
        worker = cluster.worker(ready=False)
        cluster.service, cluster.address = serve(cluster)
        cluster.await_ready(worker)
        cluster.store = Store(cluster.url)
        yield cluster
        cluster.store.close()


def program(cluster, address=None):
    headers = {"authorization": f"Bearer {access.create_token(cluster.store, 'olga', ['operate'])}"}
    return httpx.Client(base_url=address or cluster.address, headers=headers, timeout=60)


def test_a_finance_team_works_through_a_batch(cluster, browser):
    page = signed_in(browser, cluster, "ana", "submit", "review", "audit", "finance", "manager")
    page.get_by_role("link", name="Start", exact=True).click()
    page.get_by_role("radio", name="refund_batch Decides").check()
    rows = b"Order ID\nORD-00001\nORD-00017\nORD-00061\nORD-00088\nORD-00142\n"
    page.get_by_label("Batch file").set_input_files({"name": "may.csv", "mimeType": "text/csv", "buffer": rows})
    page.get_by_label("Run ID").fill("may")
    page.get_by_role("button", name="Preview").click()
    page.locator("#preview").get_by_role("button", name="Start").click()
    expect(page.get_by_text("5 waiting for a decision")).to_be_visible()
    page.get_by_role("link", name="Open in the inbox").click()

    expect(page.locator("#total")).to_contain_text("5 matching, for ")
    page.get_by_role("link", name="ORD-00017").click()
    page.get_by_label("Note").fill("Parcel lost")
    page.keyboard.press("Enter")  # Must not approve.
    page.keyboard.press("Tab")
    assert len(cluster.client.requests("may")) == 5
    expect(page.get_by_role("button", name="Approve")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_text("is recorded")).to_contain_text("ORD-00017")

    for order in ("ORD-00061", "ORD-00088"):
        page.get_by_role("checkbox", name=order).check()
    page.get_by_role("button", name="Decide selected").click()
    page.get_by_role("button", name="Deny 2").click()
    expect(page.get_by_role("status")).to_contain_text("2 of 2 recorded as denied.")
    page.get_by_role("link", name="Back to the inbox").click()

    page.get_by_role("link", name="(finance)").click()
    expect(page.get_by_role("article")).to_contain_text("must approve, since the amount is above 5,000.00 USD")
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("link", name="(manager)").click()
    expect(page.get_by_text("somebody else has to answer")).to_be_visible()

    page.goto("/runs/may")
    expect(page.get_by_role("heading", level=1)).to_contain_text("waiting")
    expect(page.locator("#summary")).to_contain_text("may.csv")
    expect(page.locator(".totals a")).to_contain_text(["All 5", "Denied 2", "Refunded 2", "Waiting 1"])
    phone = signed_in(browser, cluster, "ben", "manager", viewport={"width": 360, "height": 740})
    phone.get_by_label("This page").check()
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    phone.get_by_role("button", name="Decide selected").click()
    phone.get_by_role("button", name="Approve 1").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("completed")  # With no reload.
    outcomes = [item["outcome"] for item in cluster.client.run("may").result()["items"]]
    assert outcomes == ["refunded", "refunded", "denied", "denied", "refunded"]
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert "Parcel lost" in download.value.path().read_text()

    page.get_by_role("link", name="Audit log").click()
    entries = page.locator(".audit > tbody > tr")
    expect(entries.locator("> td:nth-child(3)")).to_have_text(["", "ben"] + ["ana"] * 5)
    expect(entries.locator("> td:nth-child(2)")).to_have_text(["completed"] + ["answered"] * 5 + ["started"])
    assert page.faults == phone.faults == []


def test_cancelling_asks_first_and_markup_stays_text(cluster, browser):
    markup = "<img src=x onerror=alert(1)>"
    run = cluster.client.start("ask", [{"message": markup}])
    page = signed_in(browser, cluster, "olga", "operate")
    page.goto(f"/runs/{run.id}")
    expect(page.get_by_role("link", name=markup)).to_be_visible()
    page.get_by_role("button", name="Cancel run").click()  # Playwright dismisses the question.
    assert run.info().status != "cancelled"
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel run").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("cancelled")
    assert page.locator("img").count() == 0 and page.faults == []


def test_sensitive_values_reach_the_nodes_and_nothing_else(cluster):
    client = program(cluster)
    shown = [
        client.post("/api/runs", json={"flow": "payout", "input": {"name": "A", "iban": IBAN}, "run_id": "p"}).text
    ]
    run = cluster.client.run("p")
    (request,) = run.wait(60).requests
    shown += [client.get(path).text for path in ("/api/requests", "/api/runs/p", "/inbox", "/runs/p")]
    shown.append(cluster.cli("requests", "--json").stdout)
    for value in ({"code": [CODE]}, {"code": CODE}):
        shown.append(client.post(f"/api/requests/{request.id}/answer", json={"value": value}).text)
    assert run.result(60)["proof"] == [IBAN[::-1], CODE[::-1]]
    paths = ["/api/runs/p", "/api/runs/p/events", "/api/runs/p/export", "/api/audit/export", "/audit", "/runs/p"]
    paths += re.findall(r'href="(/runs/p/nodes/[^"#]+)"', client.get("/runs/p").text)
    shown += [client.get(path).raise_for_status().text for path in paths]
    commands = [cluster.cli("show", "p"), cluster.cli("audit", "p", "--json")]
    assert json.loads(commands[1].stdout)[1]["answer"] == {"code": "********"}
    shown += [*(done.stdout for done in commands), cluster.log(cluster.workers[0]), cluster.log(cluster.service)]
    assert [line for text in shown for line in text.splitlines() if IBAN in line or CODE in line] == []


def test_token_commands(cluster):
    token = cluster.cli(
        "token", "create", "shop", "--role", "submit", "--role", "audit", "--delegate"
    ).stdout.removesuffix("\n")

    def status():
        return httpx.get(f"{cluster.address}/api/audit", headers={"authorization": f"Bearer {token}"}).status_code

    listed = cluster.cli("token", "list", "--json").stdout
    assert [(t["roles"], t["delegate"]) for t in json.loads(listed) if t["name"] == "shop"] == [
        (["audit", "submit"], True)
    ]
    assert token not in listed and status() == 200
    assert cluster.cli("token", "revoke", "shop").returncode == 0 and status() == 401


def test_schemathesis_finds_no_server_error(cluster):
    ended = cluster.client.start("echo", [{"a": 1}])
    ended.result(60)
    (request,) = cluster.client.start("ask", [{}]).wait(60).requests
    # Half of the ids are real, so that the calls get past 404. An open run's events would never end.
    (cluster.folder / "schemathesis.toml").write_text(f"""
        [dictionaries]
        runs.values = ["{ended.id}"]
        requests.values = ["{request.id}"]
        flows.values = ["echo"]
        [parameters]
        "path.run_id" = {{ dictionary = "runs", probability = 0.5 }}
        "path.request_id" = {{ dictionary = "requests", probability = 0.5 }}
        "body.flow" = {{ dictionary = "flows", probability = 0.5 }}
    """)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{cluster.address}/openapi.json"]
    command += ["--header", f"Authorization: {program(cluster).headers['authorization']}", "--checks", checks]
    command += ["--phases", "coverage,fuzzing", "--max-examples", "10", "--seed", "6", "--request-timeout", "60"]
    done = subprocess.run(command, cwd=cluster.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    assert "Traceback" not in cluster.log(cluster.service)


def test_events_arrive_live_and_a_listener_does_not_hold_up_a_stop(cluster):
    replica, address = serve(cluster, "replica")
    run = cluster.client.start("ask", [{}, {}])
    request = run.wait(60).requests[0]
    with program(cluster, address).stream("GET", f"/api/runs/{run.id}/events") as response:
        lines = response.iter_lines()
        assert any('"waiting"' in line for line in lines)
        program(cluster).post(f"/api/requests/{request.id}/answer", json={"value": {"approve": True}})
        assert any('"answered"' in line for line in lines)
        cluster.signal(replica, signal.SIGTERM)
        assert replica.wait(60) == 0
    assert "Traceback" not in cluster.log(replica)


def test_the_deadline_holds_while_no_worker_runs(cluster):
    run = cluster.client.start("ask", [{"timeout": 3600, "default": {"approve": False}}])
    (request,) = run.wait(60).requests
    cluster.kill(cluster.workers[0])
    cluster.skip(3601)
    client = program(cluster)
    assert client.get("/api/requests", params={"run_id": run.id}).json()["items"] == []
    late = client.post(f"/api/requests/{request.id}/answer", json={"value": {"approve": True}})
    assert late.status_code == 409 and "deadline" in late.json()["detail"]
    cluster.worker()
    assert until(lambda: run.info().output) == [{"approve": False, "note": ""}]


def test_a_batchs_items_from_the_commands(cluster):
    (cluster.folder / "odd.json").write_text("[2, 5, 4]")
    assert (
        cluster.cli(
            "run", "halves", "--file", str(cluster.folder / "odd.json"), "--run-id", "odd", "--strict"
        ).returncode
        == 1
    )
    rows = json.loads(cluster.cli("export", "odd", "--items", "--json").stdout)
    again = json.loads(cluster.cli("retry", "odd", "--items", "--json").stdout)
    assert rows[1]["input"] == 5 and again["labels"] == {"file": "odd.json", "retry_of": "odd"}
