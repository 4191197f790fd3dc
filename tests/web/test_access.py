"""Who gets in, and what each role may do."""

import json

import pytest

from orchestrator.errors import NotFoundError, WorkflowDataError
from orchestrator.store import access
from orchestrator.web import api
from orchestrator.web.pages import (
    audit,
    changes,
    deciding,
    find,
    inbox,
    items,
    limits,
    requests,
    runs,
    schedules,
    sign_in,
    signals,
    start,
)
from tests.web.rig import Site, selection

ROLES = ("submit", "review", "audit", "finance", "operate")
EVERY, READERS, INBOX = " ".join(ROLES), "submit review audit", "review finance"
UNCHANGED = {"start", "complete", "fail"}  # What the audit log has of runs that nobody touched.
OPEN = {"GET /healthz", "GET /sign-in", "POST /sign-in", "GET /sign-in/sso", "GET /sign-in/callback"}
# Each route, the status that it gives, and the roles beside `operate` that may use it.
ROUTES = {
    "GET /openapi.json": (200, EVERY),
    "GET /metrics": (200, EVERY),
    "GET /api/flows": (200, READERS),
    "POST /api/runs": (201, "submit"),
    "GET /api/runs": (200, READERS),
    "GET /api/runs/{run_id}": (200, READERS),
    "GET /api/runs/{run_id}/events": (200, READERS),
    "GET /api/runs/{run_id}/export": (200, READERS),
    "POST /api/runs/{run_id}/cancel": (200, ""),
    "POST /api/runs/{run_id}/retry": (200, ""),
    "POST /api/runs/{run_id}/erase": (200, ""),
    "POST /api/runs/{run_id}/pause": (200, ""),
    "POST /api/runs/{run_id}/resume": (200, ""),
    "GET /api/limits": (200, READERS),
    "POST /api/limits/{name}": (404, ""),
    "POST /api/limits/{name}/reset": (404, ""),
    "GET /api/executions": (200, READERS),
    "GET /api/story": (200, READERS),
    "GET /api/many/{change}": (200, ""),
    "POST /api/many/{change}": (200, ""),
    "GET /api/audit/verify": (409, "audit"),
    "POST /api/signals": (201, "submit"),
    "GET /api/signals": (200, READERS),
    "DELETE /api/signals/{number}": (404, ""),
    "GET /api/schedules": (200, READERS),
    "PUT /api/schedules/{name}": (422, ""),
    "POST /api/schedules/{name}/pause": (404, ""),
    "POST /api/schedules/{name}/resume": (404, ""),
    "POST /api/schedules/{name}/trigger": (404, ""),
    "DELETE /api/schedules/{name}": (404, ""),
    "GET /api/requests": (200, INBOX),
    "GET /api/requests/{request_id}": (200, READERS),
    "POST /api/requests/{request_id}/answer": (200, "review"),
    "GET /api/audit": (200, "audit"),
    "GET /api/audit/export": (200, "audit"),
    "GET /": (303, EVERY),
    "POST /sign-out": (303, EVERY),
    "GET /me": (200, EVERY),
    "GET /inbox": (200, INBOX),
    "GET /inbox/receipts/{request_id}": (200, EVERY),
    "GET /api/runs/{run_id}/items/export": (409, READERS),
    "POST /api/runs/{run_id}/retry-items": (409, "submit"),
    "POST /runs/{run_id}/retry-items": (409, "submit"),
    "GET /requests/{request_id}": (200, READERS),
    "POST /requests/{request_id}": (303, "review"),
    "POST /decide": (200, INBOX),
    "GET /runs": (200, READERS),
    "GET /runs/{run_id}": (200, READERS),
    "GET /runs/{run_id}/nodes/{execution_id}": (200, READERS),
    "POST /runs/{run_id}/cancel": (303, ""),
    "POST /runs/{run_id}/retry": (303, ""),
    "POST /runs/{run_id}/erase": (200, ""),
    "POST /runs/{run_id}/pause": (303, ""),
    "POST /runs/{run_id}/resume": (303, ""),
    "GET /limits": (200, READERS),
    "POST /limits/{name}": (422, ""),
    "GET /find": (200, READERS),
    "GET /many/{change}": (200, ""),
    "POST /many/{change}": (200, ""),
    "GET /signals": (200, READERS),
    "POST /signals": (422, "submit"),
    "POST /signals/{number}/drop": (404, ""),
    "GET /schedules": (200, READERS),
    "POST /schedules/{name}/pause": (404, ""),
    "POST /schedules/{name}/resume": (404, ""),
    "POST /schedules/{name}/trigger": (404, ""),
    "GET /start": (200, "submit"),
    "POST /start": (303, "submit"),
    "GET /start/previews/{run_id}": (200, "submit"),
    "GET /audit": (200, "audit"),
}


def is_api(route):
    return route.split()[1].startswith(("/api/", "/metrics", "/openapi"))


def call(site, client, route, csrf=None):
    """A call that works for whoever is allowed to make it."""
    method, path = route.split()
    run, (request,) = site.ask()
    if path.endswith(("retry", "events", "export", "erase")):
        run = site.harness.start("broken" if path.endswith("retry") else "echo", 1)
        run.wait()
    path = path.format(run_id=run.id, request_id=request.id, execution_id="root", change="retry", number=1, name="none")
    if method == "GET":
        return client.get(path, params={"label": "a=b"} if path.endswith(("executions", "story", "many/retry")) else {})
    if path == "/api/many/retry":
        return client.post(path, json={"run_ids": []})
    if path == "/api/limits/none":
        return client.post(path, json={"paused": True})
    if method != "POST" or path == "/api/signals":
        return client.request(method, path, json={"name": "n", "key": "k"})
    if is_api(route):
        return client.post(path, json={"flow": "echo"} if path == "/api/runs" else {"value": {"approve": True}})
    form = {"flow": "echo", "input": "1", "answer.approve": "true", "opened_at": request.opened_at.isoformat()}
    return client.post(path, data=form | {"selected": selection(request), "csrf": csrf or getattr(client, "csrf", "")})


def test_the_table_has_every_route():
    routers = (
        *api.ROUTERS,
        *(
            page.router
            for page in (
                deciding,
                items,
                requests,
                audit,
                changes,
                find,
                inbox,
                runs,
                sign_in,
                start,
                limits,
                schedules,
                signals,
            )
        ),
    )
    served = {f"{method} {route.path}" for router in routers for route in router.routes for method in route.methods}
    assert served | {"GET /openapi.json"} == ROUTES.keys() | OPEN


def test_only_health_and_sign_in_are_open(site):
    stranger = site.stranger()
    for route in (*ROUTES, "GET /docs", "GET /api/other"):
        response = call(site, stranger, route)
        if is_api(route):
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), route
        else:
            assert (response.status_code, response.headers["location"][:8]) == (303, "/sign-in"), route
    assert stranger.get("/healthz").json() == {"status": "ok"}
    assert stranger.get("/sign-in").status_code == 200
    assert {entry["action"] for entry in site.api().get("/api/audit?limit=500").json()["items"]} <= UNCHANGED


@pytest.mark.parametrize("role", ROLES)
def test_each_route_with_each_role(site, role):
    program, person = site.api("ana", role), site.browser("ana", role)
    for route in sorted(ROUTES, key=lambda route: "sign-out" in route):
        status, allowed = ROUTES[route]
        response = call(site, program if is_api(route) else person, route)
        assert response.status_code == (status if role in ("operate", *allowed.split()) else 403), route
        assert (response.headers.get("location") == "/sign-in") == ("sign-out" in route)


def test_a_cookie_alone_changes_nothing(site):
    person, other = site.browser("ana"), site.browser("ben")
    for route in (route for route in ROUTES if route.startswith("POST")):
        assert call(site, person, route, csrf=other.csrf).status_code == (401 if is_api(route) else 403), route
    assert person.post("/sign-out").status_code == 403
    assert {entry["action"] for entry in person.get("/api/audit").json()["items"]} <= UNCHANGED


def test_a_form_from_another_site_does_not_sign_in(site):
    form = {"token": site.token("ana", "review")}
    assert site.stranger().post("/sign-in", data=form, headers={"sec-fetch-site": "cross-site"}).status_code == 403


def test_the_cookie_is_guarded_and_ends_at_sign_out(site):
    client = site.stranger(base_url="https://testserver")
    cookie = client.post("/sign-in", data={"token": site.token("ana", "review")}).headers["set-cookie"].lower()
    assert all(flag in cookie for flag in ("httponly", "secure", "samesite=lax", "max-age=43200"))
    person = site.browser()
    copy = site.stranger(cookies=dict(person.cookies))
    assert copy.get("/inbox").status_code == 200
    person.post("/sign-out", data={"csrf": person.csrf})
    assert copy.get("/inbox").status_code == 303


def test_sign_in_leads_back_but_never_away(site):
    token, client = site.token("ana", "review"), site.stranger()
    assert client.get("/inbox?flow=a").headers["location"] == "/sign-in?next=%2Finbox%3Fflow%3Da"
    for given, expected in {"/inbox?flow=a": "/inbox?flow=a", "//x.test": "/", "/\\x.test": "/", "/\t/x": "/"}.items():
        assert client.post("/sign-in", data={"token": token, "next": given}).headers["location"] == expected


def test_secrets_are_stored_hashed(site):
    token = site.token("ana", "review")
    cookie = access.sign_in(site.store, token, "here")
    redis = site.store.redis
    names = redis.keys()
    stored = repr([(key, redis.hgetall(key) if redis.type(key) == "hash" else redis.get(key)) for key in names])
    assert "ana" in stored and token[4:] not in stored and cookie not in stored


def test_revoking_ends_tokens_and_their_sign_ins(site):
    program, person, other = site.api("ana"), site.browser("ana"), site.api("ben")
    first = access.token_id(program.headers["authorization"].split()[1])
    assert [token.id for token in access.revoke(site.store, first)] == [first]
    assert (program.get("/api/runs").status_code, person.get("/runs").status_code) == (401, 200)
    access.revoke(site.store, "ana")
    assert (person.get("/runs").status_code, other.get("/api/runs").status_code) == (303, 200)
    with pytest.raises(NotFoundError):
        access.revoke(site.store, "ana")


@pytest.mark.parametrize(("name", "roles"), [("", ["a"]), (" a", ["a"]), ("a\n", ["a"]), ("a", []), ("a", [""])])
def test_a_token_needs_a_name_and_a_role(site, name, roles):
    with pytest.raises(WorkflowDataError):
        site.token(name, *roles)


def test_wrong_tokens_are_limited_by_address(site):
    token, client = site.token("ana", "review"), site.stranger()
    statuses = [client.post("/sign-in", data={"token": "wrong"}).status_code for _ in range(21)]
    assert statuses == [401] * 20 + [429]
    refused = client.post("/sign-in", data={"token": token})
    assert refused.status_code == 429 and 0 < int(refused.headers["retry-after"]) <= 60
    assert site.stranger(client=("elsewhere", 1)).post("/sign-in", data={"token": token}).status_code == 303

    statuses = [client.get("/api/runs", headers={"authorization": "Bearer x"}).status_code for _ in range(21)]
    assert statuses == [401] * 20 + [429]
    assert client.get("/api/runs", headers={"authorization": f"Bearer {token}"}).status_code == 200


def test_bodies_are_limited(site):
    small = Site(site.harness, max_value_bytes=1000)
    client, body = small.api(), json.dumps({"flow": "echo", "input": "x" * 1000}).encode()
    for content in (body, iter([body[:600], body[600:]])):
        response = client.post("/api/runs", content=content, headers={"content-type": "application/json"})
        assert response.status_code == 413 and "1,000 bytes" in response.json()["detail"]
    assert client.post("/api/requests/a/answer", json={"value": "x" * 2**20}).status_code == 413
    assert small.stranger().post("/sign-in", data={"token": "x" * 20_000}).status_code == 413
    assert client.get("/api/runs").json()["items"] == []
