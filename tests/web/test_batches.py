"""A batch's items in any status, and trying the failed ones again."""

import asyncio

import pytest

from orchestrator import AsyncClient, ConflictError, NotAllowedError
from tests.web.shown_flows import some_bills

WAYS = ["pay", "bounce", "lose", "ask", "bounce"]


def bills(ways):
    return [bill | {"way": way} for bill, way in zip(some_bills(len(ways)), ways, strict=True)]


def items(site, run, **filters):
    return site.api().get(f"/api/runs/{run.id}/items/export", params={"format": "json", **filters}).json()


def test_a_waiting_and_a_cancelled_batch_say_what_was_paid(site):
    run = site.harness.start("bills", bills([*WAYS, "silent"]))
    site.harness.skip(1)
    assert [item["result"] for item in items(site, run)] == ["paid", "bounced", "lost", "waiting", "bounced", "running"]
    with pytest.raises(ConflictError, match="only once it has completed"):
        run.retry_items()
    run.cancel()
    site.harness.skip(1)
    assert [item["result"] for item in items(site, run)] == [
        "paid",
        "bounced",
        "lost",
        "cancelled",
        "bounced",
        "unknown",
    ]
    download = site.api().get(f"/api/runs/{run.id}/items/export", params={"outcome": "bounced", "search": "b-005"})
    assert download.text.splitlines()[1:] == ["B-005,bounced,5050,EUR,50.50"]
    assert "so-far" in download.headers["content-disposition"]
    assert "2 of 6 items failed, and the outcome of 2 is unknown." in site.browser().get(f"/runs/{run.id}").text


def test_only_the_failed_items_are_started_again_and_only_once(site):
    run = site.harness.start("bills", bills(WAYS), by="sam", labels={"file": "may.csv"})
    site.harness.answer(run.wait().requests[0], {"approve": True}, by="ana")
    run.result()
    again = run.retry_items(by="olga")
    assert [item["number"] for item in again.result()] == ["B-002", "B-005"]
    assert (again.info().started_by, again.info().labels) == ("olga", {"file": "may.csv", "retry_of": run.id})
    assert site.api("ben", "submit").post(f"/api/runs/{run.id}/retry-items").json()["id"] == again.id

    async def through_the_async_client():
        async with AsyncClient(site.harness.redis_url) as client:
            return (await client.run(run.id).retry_items()).id

    assert asyncio.run(through_the_async_client()) == again.id
    assert "Try 2 failed" not in site.browser().get(f"/runs/{run.id}").text and len(list(site.harness.runs())) == 2


def test_whoever_chose_the_rows_or_tried_them_again_may_not_approve_them(site):
    site.harness.replace("pay_bill", {"number": "B-001", "result": "bounced"})
    run = site.harness.start("bills", bills(["ask"]), by="sam")
    site.harness.answer(run.wait().requests[0], {"approve": True}, by="ana")
    run.result()
    (request,) = run.retry_items(by="olga").wait().requests
    for person in ("sam", "olga"):
        with pytest.raises(NotAllowedError):
            site.harness.answer(request, {"approve": True}, by=person)


def test_a_batch_that_declares_nothing_and_wholly_failed_is_not_green(site):
    run = site.harness.start("halves", [1, 3, 3])
    run.result()
    person = site.browser()
    for path in ("/runs", f"/runs/{run.id}"):
        page = person.get(path).text
        assert '"badge failed">3 failed' in page and '"badge failed">completed' in page, path
    assert items(site, run)[0] == {"input": 1, "error": "ValueError: 1 is odd", "outcome": "failed"}
    mixed = site.harness.start("halves", [2, 5, 4, 7])
    mixed.result()
    assert site.app.state.service.views.input(mixed.retry_items().id) == [5, 7]


@pytest.mark.parametrize(
    ("start", "said"),
    [
        ({"input": bills(["pay", "lose"])}, "no failed item"),
        ({"input": bills(["bounce"]), "state": {"sandbox": True}}, "started with state"),
        ({"input": [bill | {"number": "same"} for bill in bills(["pay", "bounce", "lose"])]}, "cannot be told"),
    ],
)
def test_nothing_is_started_again_on_a_guess(site, start, said):
    run = site.harness.start("bills", **start)
    run.result()
    with pytest.raises(ConflictError, match=said):
        run.retry_items()
