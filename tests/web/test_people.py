"""Single sign-on against an independent provider, and tokens that act for a person."""

import json
from urllib.parse import parse_qs, urlsplit

import httpx
import oidc_provider_mock
import pytest
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from playwright.sync_api import expect

from orchestrator.errors import OrchestratorError
from orchestrator.settings import load_settings
from orchestrator.store import access
from tests.support.cluster import free_port
from tests.web.rig import Site

YES = {"value": {"approve": True}}
PEOPLE = {
    "ana": {"email": "Ana@example.com", "roles": ["review", "finance"], "realm": {"roles": "audit"}},
    "idle": {"email": "idle@example.com"},
    "nameless": {"roles": ["review"]},
    "unverified": {"email": "ana@example.com", "email_verified": False, "roles": ["review"]},
}


def under_new_names(patch):
    """The provider is built on Authlib too, and uses names that 1.10 has dropped. Only its own half is touched."""
    for name in ("redirect_uri", "data"):
        moved = property(lambda request, name=name: getattr(request.payload, name))
        patch.setattr(FlaskOAuth2Request, name, moved, raising=False)
    methods = {
        "get_client_claims": lambda grant, _: {"iss": grant.get_jwt_config(None)["iss"]},
        "get_client_algorithm": lambda grant, _: grant.get_jwt_config(None)["alg"],
        "resolve_client_private_key": lambda grant, _: grant.get_jwt_config(None)["key"],
    }
    for name, method in methods.items():
        patch.setattr(oidc_provider_mock._app.OpenIDCode, name, method, raising=False)


@pytest.fixture(scope="module")
def issuer():
    users = [oidc_provider_mock.User(sub=sub, claims=claims) for sub, claims in PEOPLE.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # The provider's own half, which speaks plain HTTP here.
        under_new_names(patch)
        with oidc_provider_mock.run_server_in_thread(require_nonce=True, user_claims=users) as server:
            yield f"http://127.0.0.1:{server.server_port}"


@pytest.fixture
def with_sso(site, issuer):
    made = []

    def make(**settings):
        client = {"oidc_issuer": issuer, "oidc_client_id": "pages", "oidc_client_secret": "secret"}
        made.append(Site(site.harness, **client | settings))
        return made[-1]

    yield make
    for other in made:
        other.store.close()


def at_provider(client, form, change=lambda url: url):
    """The address to which the provider sends the browser back."""
    there = client.get("/sign-in/sso", params={"next": "/inbox?search=a+b"}).headers["location"]
    assert parse_qs(urlsplit(there).query)["code_challenge_method"] == ["S256"]
    return httpx.post(change(there), data=form).headers["location"]


def test_one_person_is_one_name_however_they_sign_in(with_sso, browser):
    with with_sso().served() as site:
        _, (first, second) = site.ask(*[{"separate": "pair", "roles": "finance"}] * 2)
        page = browser.new_context(base_url=site.address).new_page()
        page.goto(f"/requests/{first.id}")
        page.get_by_role("link", name="single sign-on").click()
        page.get_by_role("button", name="ana", exact=True).click()
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("status")).to_contain_text("is recorded")
        refused = site.api("ana@example.com", "finance").post(f"/api/requests/{second.id}/answer", json=YES)
        assert refused.status_code == 403 and "somebody else" in refused.text
        assert page.goto("/audit").status == 403
        access.revoke(site.store, "ana@example.com")
        page.goto("/inbox")
        expect(page.get_by_role("heading")).to_have_text("Sign in")
        page.context.close()


def test_the_roles_claim_may_be_a_path_and_the_page_is_remembered(with_sso):
    client = with_sso(oidc_roles_claim="realm.roles").stranger()
    assert client.get(at_provider(client, {"sub": "ana"})).headers["location"] == "/inbox?search=a+b"
    assert (client.get("/audit").status_code, client.get("/inbox").status_code) == (200, 403)


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ({"sub": "idle"}, "has no role in the claim roles"),
        ({"sub": "nameless"}, "gave no email"),
        ({"sub": "unverified"}, "has not verified"),
        ({"action": "deny"}, "did not sign you in"),
    ],
)
def test_whom_the_provider_does_not_vouch_for_stays_out(with_sso, form, said):
    client = with_sso().stranger()
    reply = client.get(at_provider(client, form))
    assert reply.status_code == 403 and said in reply.text and client.get("/me").status_code == 303


def test_a_reply_is_good_only_for_the_attempt_that_it_answers(with_sso):
    site = with_sso()
    client, other = site.stranger(), site.stranger()
    back = at_provider(client, {"sub": "ana"})
    assert other.get(back).status_code == 403
    at_provider(other, {"sub": "ana"})
    assert other.get(back).status_code == 403
    with_another_nonce = at_provider(other, {"sub": "ana"}, lambda url: url.replace("nonce=", "nonce=x"))
    assert other.get(with_another_nonce).status_code == 502 and other.get("/me").status_code == 303
    assert client.get(back).status_code == 303 and client.get("/me").json()["name"] == "Ana@example.com"


def test_tokens_work_while_the_provider_is_away(with_sso):
    site = with_sso(oidc_issuer=f"http://127.0.0.1:{free_port()}")
    reply = site.stranger().get("/sign-in/sso")
    assert reply.status_code == 502 and "out of reach" in reply.text
    assert site.browser().get("/inbox").status_code == 200


@pytest.mark.parametrize(
    ("environment", "said"),
    [
        ({"OIDC_ISSUER": "https://id.example"}, "OIDC_CLIENT_ID is not valid"),
        ({"OIDC_ISSUER": "http://id.example"}, "must begin with https"),
        ({"NOTIFY": "mailto://user:hunter2@example.com"}, "NOTIFY is not valid"),
        ({"NOTIFY": json.dumps(["mailto://user:hunter2@example.com"])}, "from a role"),
        ({"PUBLIC_URL": "https://example.com/below"}, "PUBLIC_URL is not valid"),
    ],
)
def test_wrong_settings_are_named(monkeypatch, environment, said):
    for name, value in environment.items():
        monkeypatch.setenv(f"ORCHESTRATOR_{name}", value)
    with pytest.raises(OrchestratorError, match=said) as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


def test_a_delegate_acts_for_a_person_whom_the_rules_bind(site):
    token = access.create_token(site.store, "helpdesk", ["submit", "finance"], delegate=True)
    service = site.stranger(headers={"authorization": f"Bearer {token}"})
    options = [{"roles": "finance", "separate": "pair", "exclude_starter": True}] * 2
    start = {"flow": "ask", "input": options, "run_id": "r", "by": "sam"}
    assert service.post("/api/runs", json=start | {"roles": ["finance"]}).status_code == 403
    assert service.post("/api/runs", json=start | {"roles": ["submit"]}).json()["started_by"] == "sam"
    first, second = site.harness.run("r").wait().requests

    def answer(request, client=service, **person):
        return client.post(f"/api/requests/{request.id}/answer", json=YES | person).status_code

    assert answer(first, by="SAM", roles=["finance"]) == 403
    assert answer(first, by="ana") == answer(first, by="ana", roles=["finance", "operate"]) == 403
    assert answer(first, roles=["finance"]) == answer(first, by=" ", roles=["finance"]) == 422
    assert answer(first, site.api("old", "finance", "delegate"), by="ana", roles=["finance"]) == 422
    assert answer(first, by="ana", roles=["finance"]) == 200
    assert answer(second, site.api("Ana", "finance")) == 403
    entries = site.api().get("/api/audit").json()["items"]
    assert [(entry["by"], entry["details"]) for entry in entries] == [
        (by, {"via": "helpdesk"}) for by in ("ana", "sam")
    ]
    assert "via helpdesk" in site.browser().get("/audit").text
