"""The options of RequestInput, the audit log and masking, as a caller of the API meets them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

WEEK = 7 * 86400


def answer(client, request, approve=True):
    return client.post(f"/api/requests/{request.id}/answer", json={"value": {"approve": approve}}).status_code


def audit(site, run):
    return site.api("ida", "audit").get("/api/audit", params={"run_id": run.id}).json()["items"][::-1]


def test_a_named_role_is_needed(site):
    _, (first, second) = site.ask({"roles": ["finance", "legal"]}, {"roles": "finance"})
    for roles in (["review"], ["manager"], ["submit", "audit"]):
        assert answer(site.api("ana", *roles), first) == 403
    assert site.api("ana", "manager").get(f"/api/requests/{first.id}").status_code == 403
    assert (answer(site.api("ben", "legal"), first), answer(site.api("olga", "operate"), second)) == (200, 200)


def test_the_starter_is_excluded_whatever_their_token(site):
    body = {"flow": "ask", "input": [{"exclude_starter": True}], "run_id": "r"}
    site.api("Ana", "submit").post("/api/runs", json=body)
    (request,) = site.harness.run("r").wait().requests
    assert (answer(site.api("ana", "operate"), request), answer(site.api("ben", "review"), request)) == (403, 200)


def test_separate_requests_need_separate_people_even_at_the_same_moment(site):
    run, requests = site.ask({"separate": "a"}, {"separate": "a"}, {"separate": "b"})
    tokens = [site.api("ana"), site.api("ANA")]
    with ThreadPoolExecutor() as pool:
        statuses = list(pool.map(answer, tokens, requests))
    assert sorted(statuses) == [200, 403]
    assert answer(tokens[0], requests[2]) == answer(site.api("ben"), requests[statuses.index(403)]) == 200
    assert run.wait().status == "completed"


def test_one_of_many_answers_wins_and_is_the_one_audited(site):
    run, (request,) = site.ask({"payload": {"amount": 70}, "policy_version": 3})
    people = [site.api(f"p{n}", "review") for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda n: answer(people[n], request, n % 2 == 0), range(8)))
    assert sorted(statuses) == [200] + [409] * 7
    winner = statuses.index(200)
    entry = audit(site, run)[1]
    assert run.result() == [entry["answer"]] == [{"approve": winner % 2 == 0, "note": ""}]
    assert (entry["by"], entry["payload"], entry["policy_version"]) == (f"p{winner}", {"amount": 70}, "3")


def test_an_answer_that_races_a_cancel_is_audited_only_if_it_won(site):
    ana, olga = site.api("ana", "review"), site.api("olga")
    for _ in range(5):
        run, (request,) = site.ask()
        with ThreadPoolExecutor() as pool:
            pool.submit(olga.post, f"/api/runs/{run.id}/cancel")
            status = answer(ana, request)
        expected = {200: ["start", "answer", "cancel"], 409: ["start", "cancel"]}[status]
        assert ([entry["action"] for entry in audit(site, run)], run.wait().status) == (expected, "cancelled")


@pytest.mark.parametrize("default", [{"default": {"approve": False}}, {}])
def test_the_deadline_gives_the_default_or_a_timeout(site, default):
    run, (request,) = site.ask({"timeout": WEEK} | default)
    site.harness.skip(WEEK + 1)
    assert answer(site.api(), request) == 409
    info = run.wait()
    if default:
        assert info.output == [{"approve": False, "note": ""}]
    else:
        assert info.status == "failed" and "NodeTimeoutError" in info.error
    ending = "complete" if default else "fail"
    assert [(entry["action"], entry["by"]) for entry in audit(site, run)][1:] == [("expire", None), (ending, None)]


def test_the_audit_log_outlives_the_run(site):
    run, (request,) = site.ask()
    answer(site.api(), request)
    run.result()
    site.harness.skip(5 * WEEK)
    assert site.api().get(f"/api/runs/{run.id}").status_code == 404
    assert [entry["action"] for entry in audit(site, run)] == ["start", "answer", "complete"]
