"""Requests that must be refused, not ignored or choked on, and ids that look like paths."""

import html
import json
import re
import tracemalloc

import pytest

from orchestrator.errors import LimitError
from orchestrator.values.strict_json import check_size

CROWDED = "[" + "[]," * 750_000 + "[]]"


def test_crowded_json_is_refused_before_it_is_built(site):
    site.harness.skip()
    client, person = site.api(), site.browser("sam", "submit")
    body = b'{"flow": "echo", "input": [' + b"[]," * 10_000_000 + b"[]]}"
    tracemalloc.start()
    try:
        replies = [client.post("/api/runs", content=body, headers={"content-type": "application/json"})]
        assert tracemalloc.get_traced_memory()[1] < 6 * len(body)  # Built, it takes over 20 times its length.
    finally:
        tracemalloc.stop()
    form = {"csrf": person.csrf, "flow": "echo"}
    replies.append(person.post("/start", data=form | {"input": CROWDED}, files={"file": ("", b"")}))
    replies.append(person.post("/start", data=form, files={"file": ("a.json", CROWDED)}))
    assert [(reply.status_code, "750,000 lists" in reply.text) for reply in replies] == [(413, True)] * 3
    assert client.get("/api/runs").json()["items"] == []


def test_only_structure_counts_towards_the_limit():
    check_size(json.dumps(['\\"[{,' * 3_000_000, "\\"]), "It")
    with pytest.raises(LimitError, match="3,000,000 values"):
        check_size(json.dumps(["\\", '"'] + [0] * 3_000_000), "It")


def test_every_route_refuses_an_unknown_parameter(site):
    client = site.api("olga", "operate", "audit")
    paths = [path for path, routes in site.app.openapi()["paths"].items() if "get" in routes and "/api/" in path]
    assert len(paths) > 5
    for path in (*paths, "/runs", "/inbox", "/audit", "/start"):
        reply = client.get(re.sub(r"{\w+}", "x", path), params={"staus": "failed"})
        assert (path, reply.status_code, "staus" in reply.text) == (path, 422, True)
    assert " status, flow, " in client.get("/api/runs?state=failed").json()["detail"]
    assert client.get("/api/runs?status=failed&status=waiting").status_code == 422


@pytest.mark.parametrize("run_id", [".", "..", "=..", "../x", "a/./b", "%2e%2e", "a?b#c", "a\\b", " a "])
def test_an_id_that_looks_like_a_path_has_its_pages(site, run_id):
    site.harness.start("echo", "the right one", run_id=run_id).result()
    person = site.browser("olga", "operate", "audit")
    path = person.get("/runs", params={"run_id": run_id}).headers["location"]
    assert f'href="{path}"' in person.get("/runs").text
    assert person.get(f"/api{path}").json()["id"] == run_id
    links = {html.unescape(link) for link in re.findall(r'href="(/[^"]*)"', person.get(path).text)}
    own = [link for link in links if path in link]
    assert len(own) >= 3
    for link in own:
        assert "the right one" in person.get(link).raise_for_status().text, link
