import csv
import io
import json
import socket
from urllib.parse import quote

import pytest
from starlette.testclient import TestClient

from orchestrator.errors import OrchestratorError
from orchestrator.settings import load_settings
from orchestrator.store.connection import Store
from orchestrator.web.app import create_app, listen

YES = {"value": {"approve": True}}


def every(client, path, **query):
    found, cursor = [], {}
    while True:
        page = client.get(path, params=query | cursor).json()
        found += page["items"]
        if page["next"] is None:
            return found
        cursor = {"cursor": page["next"]}


def events(response):
    return [dict(line.split(": ", 1) for line in block.splitlines()) for block in response.text.split("\n\n") if block]


def test_starting_is_safe_to_repeat(site):
    client, body = site.api("shop", "submit"), {"flow": "echo", "input": {"a": 1}, "run_id": "r1"}
    first = client.post("/api/runs", json=body)
    assert (first.status_code, first.json()["id"], first.json()["started_by"]) == (201, "r1", "shop")
    site.harness.run("r1").wait()
    again = client.post("/api/runs", json=body)
    assert (again.status_code, again.json()["output"]) == (200, {"a": 1})
    assert client.post("/api/runs", json=body | {"input": 2}).status_code == 409


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ('{"flow": "ecko"}', "Did you mean echo"),
        ('{"input": 1}', "flow"),
        ('{"flow": "echo", "inptu": 1}', "inptu"),
        ('{"flow": "echo", "run_id": ""}', "run_id"),
        ('{"flow": "payout", "input": {"name": "A"}}', "input.iban is required"),
        ('{"flow": "echo", "input": NaN}', "JSON"),
        ('{"flow": "echo", "input": 1, "input": 2}', "twice"),
        ('{"flow": "echo", "input": "\\ud800"}', "JSON"),
        ('{"flow": "echo", "input": ' + "[" * 300 + "]" * 300 + "}", "JSON"),
        ('{"flow": ', "JSON"),
    ],
    ids=range(10),
)
def test_a_bad_start_is_refused_with_the_cause(site, body, told):
    site.harness.skip()
    client = site.api()
    response = client.post("/api/runs", content=body, headers={"content-type": "application/json"})
    assert response.status_code == 422 and told in response.json()["detail"]
    assert every(client, "/api/runs") == []


@pytest.mark.parametrize("run_id", ["2030/01/events", "a b?c#d%2F", "zürich ✓"])
def test_any_run_id_has_an_address(site, run_id):
    site.ask(run_id=run_id)
    client, path = site.api(), quote(run_id, safe="")
    assert client.get(f"/api/runs/{path}").json()["id"] == run_id
    assert f'href="/runs/{path}"' in client.get("/runs").text and client.get(f"/runs/{path}").status_code == 200
    assert client.post(f"/api/runs/{path}/cancel").json()["status"] == "cancelled"


def test_runs_are_filtered_and_paged(site):
    for n in range(7):
        site.harness.start("broken" if n % 3 == 0 else "echo", n, run_id=str(n)).wait()
    client = site.api()
    for query, ids in (({}, "6543210"), ({"status": "failed"}, "630"), ({"flow": "echo"}, "5421")):
        assert "".join(run["id"] for run in every(client, "/api/runs", limit=2, **query)) == ids
    assert client.get("/api/audit?cursor=0-0").status_code == 422
    for query in ("status=done", "cursor=x", "limit=0", "limit=501"):
        assert client.get(f"/api/runs?{query}").status_code == 422


def test_requests_are_filtered_and_paged(site):
    roles = [[], ["finance"], ["manager"], ["finance", "manager"], ["legal"], []]
    for n, named in enumerate(roles):
        site.ask({"message": f"Case {n}", "roles": named}, run_id=f"r{n}")

    def seen(client, **query):
        return "".join(request["message"][-1] for request in every(client, "/api/requests", limit=2, **query))

    reviewer, chief = site.api("ana", "review", "legal"), site.api("ben", "finance", "manager")
    assert (seen(reviewer), seen(reviewer, mine=True), seen(chief)) == ("012345", "045", "123")
    assert (seen(reviewer, role="finance"), seen(reviewer, role="review"), seen(chief, role="legal")) == (
        "13",
        "05",
        "",
    )
    assert (seen(reviewer, run_id="r4"), seen(chief, run_id="r4"), seen(reviewer, search="case 5")) == ("4", "", "5")
    assert (seen(chief, flow="ask"), seen(chief, flow="echo")) == ("123", "")


def test_a_page_reads_no_more_as_the_lists_grow(site):
    client = site.api("ana", "review", "finance", "audit")

    def cost():
        before = site.store.redis.info("stats")["total_commands_processed"]
        for path in ("/api/runs?limit=5", "/api/requests?limit=5&mine=true", "/api/audit?limit=5"):
            assert len(client.get(path).json()["items"]) == 5
        return site.store.redis.info("stats")["total_commands_processed"] - before

    costs = []
    for count in (10, 100):
        for _ in range(count):
            site.harness.start("ask", [{"roles": "finance"}])
        site.harness.skip()
        costs.append(min(cost() for _ in range(3)))
    assert costs[1] <= costs[0] + 5


def test_an_answer_is_checked_and_settles_once(site):
    run, (request,) = site.ask()
    ana, path = site.api("ana", "review"), f"/api/requests/{request.id}/answer"
    invalid = ana.post(path, json={"value": {"approve": "perhaps"}})
    assert (invalid.status_code, list(invalid.json()["problems"])) == (422, ["approve"])
    assert ana.post(path, json={}).status_code == ana.post(path, json=YES | {"by": "ben"}).status_code == 422
    assert ana.post(path, json=YES).json()["answered_by"] == "ana"
    assert ana.post(path, json=YES).status_code == 200
    assert ana.post(path, json={"value": {"approve": False}}).status_code == 409
    assert site.api("ben", "review").post(path, json=YES).status_code == 409
    assert ana.post("/api/requests/none/answer", json=YES).status_code == 404
    assert run.result() == [{"approve": True, "note": ""}]


def test_an_answer_to_an_earlier_asking_is_refused(site):
    run, client = site.harness.start("haggle"), site.api()
    (first,) = run.wait().requests
    answer = YES | {"opened_at": first.opened_at.isoformat()}
    assert client.post(f"/api/requests/{first.id}/answer", json=answer).status_code == 200
    site.harness.skip(1)
    (second,) = run.wait().requests
    assert (second.id, second.message) == (first.id, "Pay 900?")
    assert client.post(f"/api/requests/{first.id}/answer", json=answer).status_code == 409


def test_events_resume(site):
    run, (request,) = site.ask()
    site.harness.answer(request.id, {"approve": True})
    run.result()
    client, path = site.api(), f"/api/runs/{run.id}/events"
    whole = events(client.get(path))
    assert (whole[0]["event"], json.loads(whole[-1]["data"])["text"]) == ("request", "completed")
    assert events(client.get(path, headers={"last-event-id": whole[1]["id"]})) == whole[2:]
    assert events(client.get(path, params={"cursor": whole[-1]["id"]})) == []
    assert client.get("/api/runs/none/events").status_code == 404


def test_cancel_and_retry_say_when_they_cannot(site):
    client, run = site.api(), site.harness.start("broken", 1)
    run.wait()
    assert client.post(f"/api/runs/{run.id}/cancel").status_code == 409
    assert client.get(f"/api/runs/{run.id}/export").status_code == 409
    assert client.post(f"/api/runs/{run.id}/retry").json()["status"] == "running"
    assert client.post(f"/api/runs/{run.id}/retry").status_code == 409
    assert client.post(f"/api/runs/{run.id}/cancel").json()["status"] == "cancelled"
    assert [(e["action"], e["by"]) for e in every(client, "/api/audit")][:2] == [("cancel", "olga"), ("retry", "olga")]


def test_the_audit_log_is_exported_whole_and_as_text(site):
    _, (request,) = site.ask({"message": "=1+1 ü"})
    site.harness.answer(request.id, {"approve": True}, by="@ana")
    for n in range(520):
        site.harness.start("echo", n)
    client = site.api("ida", "audit")
    rows = list(csv.DictReader(io.StringIO(client.get("/api/audit/export").content.decode("utf-8-sig"))))
    assert (len(rows), rows[1]["message"], rows[1]["by"]) == (522, "'=1+1 ü", "'@ana")
    entries = client.get("/api/audit/export?format=json").json()
    assert entries == every(client, "/api/audit", limit=200)[::-1]
    later = client.get("/api/audit/export", params={"format": "jsonl", "cursor": entries[1]["id"]}).text
    assert list(map(json.loads, later.splitlines())) == entries[2:]
    assert client.get("/api/audit/export?format=json&run_id=none").json() == []


def test_one_odd_value_breaks_no_list(site):
    run, client = site.harness.start("odd"), site.api()
    (request,) = run.wait().requests
    for path in ("/api/requests", f"/api/runs/{run.id}", "/inbox", f"/runs/{run.id}"):
        assert "Half " in client.get(path).text, path
    assert client.post(f"/api/requests/{request.id}/answer", json={"value": "fine"}).status_code == 200
    for path in ("/api/audit", "/api/audit/export", "/api/audit/export?format=jsonl", "/audit"):
        assert "Half " in client.get(path).text, path


def test_without_redis_it_says_so_and_keeps_the_address_to_itself(tmp_path):
    client = TestClient(create_app(Store(f"unix://{tmp_path}/gone.sock"), load_settings()))
    responses = [
        client.get(path, headers={"authorization": "Bearer x"}) for path in ("/healthz", "/api/runs", "/inbox")
    ]
    assert [(r.status_code, "gone.sock" in r.text) for r in responses] == [(503, False)] * 3


def test_the_listener_sends_at_once_and_names_a_taken_port():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        with listener.accept()[0] as connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        with pytest.raises(OrchestratorError, match="--port"):
            listen(*listener.getsockname())
