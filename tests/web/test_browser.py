"""What only a browser shows: Back, double clicks, tabs and the keyboard."""

import contextlib

import pytest
from playwright.sync_api import expect

from tests.support.cluster import KEYS, Cluster
from tests.web.rig import Site, enter_token, signed_in
from tests.web.shown_flows import some_bills


@pytest.fixture
def page(site, browser):
    with site.served():
        page = signed_in(browser, site, "ana", "operate")
        with contextlib.closing(page.context):
            yield page
        assert page.faults == []


def open_bills(site, page, count):
    run = site.harness.start("bills", some_bills(count))
    run.wait()
    page.goto("/inbox?sort=.number")
    return run


def still_open(run):
    return sorted(request.payload["number"] for request in run.wait().requests)


def button(page, name):
    return page.get_by_role("button", name=name)


def tick(page, *numbers):
    for number in numbers:
        page.get_by_role("checkbox", name=number).check()


def fill_terms(page, **more):
    page.get_by_label("card").check()
    for name, text in ({"Amount": "120.10", "Pay on": "2030-01-31", "City": "Porto"} | more).items():
        page.get_by_label(name).fill(text)


@pytest.mark.parametrize("scripts", [True, False])
def test_after_back_no_tick_has_moved_to_another_request(site, browser, scripts):
    with site.served():
        page = signed_in(browser, site, "ana", "review", java_script_enabled=scripts)
        run = open_bills(site, page, 5)
        tick(page, "B-001", "B-002")
        button(page, "Decide selected").click()
        button(page, "Approve 2").click()
        expect(page.get_by_role("status")).to_have_text("2 of 2 recorded as approved. They asked for 31.00 EUR.")
        history = page.context.new_cdp_session(page)
        entry = history.send("Page.getNavigationHistory")["entries"][-3]
        history.send("Page.navigateToHistoryEntry", {"entryId": entry["id"]})
        expect(page.locator("#total")).to_contain_text("3 open")
        page.wait_for_load_state()
        expect(page.get_by_role("checkbox", checked=True)).to_have_count(0)
        assert still_open(run) == ["B-003", "B-004", "B-005"]
        page.context.close()


def test_a_slow_double_click_decides_one_request(site, page):
    run = open_bills(site, page, 20)
    page.get_by_role("link", name="B-001").click()
    box = button(page, "Approve").bounding_box()
    spot = (box["x"] + 20, box["y"] + 10)
    page.mouse.click(*spot)
    expect(page.get_by_role("status")).to_contain_text("“Pay bill B-001?” is recorded: approved")
    page.mouse.click(*spot)
    page.wait_for_load_state()
    assert len(still_open(run)) == 19


def test_the_second_click_on_a_link_does_not_press_the_next_pages_button(site, page):
    run = open_bills(site, page, 1)
    page.clock.set_fixed_time("2030-01-01")  # However slow the machine is, it stays a double click.
    page.get_by_role("link", name="B-001").click()
    box = button(page, "Approve").bounding_box()
    spot = (box["x"] + 20, box["y"] + 10)
    page.go_back()
    # As a long question, or a narrow window, would place it.
    place = {"position": "fixed", "left": f"{spot[0] - 9}px", "top": f"{spot[1] - 9}px", "zIndex": 9}
    page.get_by_role("link", name="B-001").evaluate("(link, place) => void Object.assign(link.style, place)", place)
    page.mouse.click(*spot)
    expect(button(page, "Approve")).to_be_visible()
    page.wait_for_load_state()
    page.mouse.click(*spot)
    assert page.evaluate("sending") is False and still_open(run) == ["B-001"]
    page.mouse.move(0, 0)
    page.mouse.click(*spot)
    expect(page.get_by_role("status")).to_contain_text("is recorded")


def test_ticks_and_notes_outlast_pages_and_go_to_their_own_requests(site, page):
    run = open_bills(site, page, 52)
    page.get_by_role("link", name="B-002").click()
    page.get_by_label("Note").fill("Checked by phone")
    page.get_by_role("main").get_by_role("link", name="Inbox").click()
    expect(page.get_by_role("row").filter(has_text="B-002").get_by_text("has your entries")).to_be_visible()
    tick(page, "B-002")
    page.get_by_role("link", name="Next page").click()
    tick(page, "B-052")
    expect(page.locator("#count")).to_have_text("2 selected, 1 not on this page")
    button(page, "Decide selected").click()
    expect(page.locator("#sum")).to_contain_text("541.00 EUR")
    expect(page.get_by_text("Your note: Checked by phone")).to_be_visible()
    page.get_by_label("Note").fill("For all")
    button(page, "Deny 2").click()
    expect(page.get_by_role("status")).to_contain_text("2 of 2 recorded as denied")
    answers = {entry.payload["number"]: entry.answer for entry in site.app.state.service.views.audit().items[:2]}
    assert {number: answer["note"] for number, answer in answers.items()} == {
        "B-002": "Checked by phone",
        "B-052": "For all",
    }
    page.get_by_role("link", name="Back to the inbox").click()  # To a second page that is no more.
    expect(page.get_by_role("checkbox", name="Select:")).to_have_count(50)
    expect(button(page, "Decide selected")).to_be_disabled()
    assert len(still_open(run)) == 50


def test_the_inbox_works_by_keyboard(site, page):
    run = open_bills(site, page, 12)
    page.keyboard.press("/")
    page.keyboard.type("toner b-01\n")
    expect(page.locator("#total")).to_contain_text("3 matching")
    page.wait_for_load_state()
    for key in ("j", "x", "j", "j", "x", "k", "k", "x", "j", "x"):
        page.keyboard.press(key)
    button(page, "Decide selected").press("Enter")
    button(page, "Approve 2").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("2 of 2")
    assert still_open(run)[-1] == "B-010"


def test_a_secret_is_asked_for_again_and_a_validator_wipes_nothing(site, page):
    run = site.harness.start("settle")
    page.goto(f"/requests/{run.wait().requests[0].id}")
    fill_terms(page, Amount="900", Pin="4-3-2-1", Reference="unknown")
    button(page, "Answer").click()
    expect(page.get_by_text("Amount must be at most 500")).to_be_visible()
    page.get_by_label("Amount").fill("90")
    button(page, "Answer").press("Enter")  # Without the pin.
    expect(page.get_by_text("Amount must be at most 500")).to_be_hidden()
    expect(page.get_by_text("Pin is sensitive, and was not kept")).to_be_visible()
    page.get_by_label("Pin").fill("4-3-2-1")
    button(page, "Answer").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("is recorded")
    run.wait()
    page.get_by_role("link", name="Correct it").click()  # It has come with no reload.
    expect(page.get_by_label("City")).to_have_value("Porto")
    expect(page.get_by_label("card")).to_be_checked()
    assert "4-3-2-1" not in page.content()
    page.get_by_label("Reference").fill("R-1")
    page.get_by_label("Leave it empty").check()
    button(page, "Answer").click()
    expect(page.get_by_role("status")).to_contain_text("is recorded")
    assert {"amount": "90", "reference": "R-1", "pin": ""}.items() <= run.result().items()


def test_an_answer_outlasts_a_lapsed_sign_in(site, page):
    run = site.harness.start("settle")
    page.goto(f"/requests/{run.wait().requests[0].id}")
    fill_terms(page, Pin="4-3-2-1")
    site.store.redis.delete(*site.store.redis.keys(f"{KEYS.sign_ins}*"))
    button(page, "Answer").click()
    with page.context.expect_page() as other:
        page.get_by_role("link", name="Sign in again as ana").click()
    assert run.wait().status == "waiting"
    enter_token(other.value, page.token)
    button(page, "Answer").click()
    expect(page.get_by_role("status")).to_contain_text("is recorded")
    assert run.result()["pin"] == "4-3-2-1"


def test_the_start_page_keeps_its_input_while_redis_is_down(browser):
    with Cluster([]) as cluster, Site(None, cluster.url).served() as site:
        site.store.redis.hset(KEYS.flows, "echo", '{"description": "", "input_schema": null, "outline": {}}')
        page = signed_in(browser, site, "sam", "submit")
        expect(page.get_by_text("No worker is running")).to_be_visible()
        page.goto("/start")
        expect(page.get_by_text("No worker is running")).to_be_visible()
        page.get_by_role("radio", name="echo").check()
        page.get_by_label("input as JSON").fill('"typed with care"')
        cluster.kill(cluster.server)
        button(page, "Start").click()
        expect(page.get_by_role("alert")).to_contain_text("nothing was sent")
        cluster.start_redis()
        button(page, "Start").click()
        expect(page.locator("#input")).to_contain_text("typed with care")
        page.context.close()
        site.store.close()


def test_the_loser_of_a_race_is_told_what_was_decided(site, page):
    run = open_bills(site, page, 1)
    page.get_by_role("link", name="B-001").click()
    expect(button(page, "Approve")).to_be_visible()
    site.harness.answer(run.wait().requests[0], {"approve": False, "note": "A duplicate"}, by="ben")
    button(page, "Approve").click()
    expect(page.locator("#decision")).to_contain_text("Denied by ben")
    expect(page.get_by_role("article")).to_contain_text("A duplicate")


def test_a_batch_is_followed_and_its_failed_items_are_tried_again(site, page):
    run = site.harness.start("bills", [*some_bills(3, way="bounce"), {"number": "X", "total_cents": 700}], run_id="may")
    (request,) = run.wait().requests
    page.goto("/runs/may")
    expect(page.locator(".totals a")).to_have_text(["All 4", "Bounced 3 61.50 EUR", "Waiting 1 7.00 EUR"])
    page.get_by_label("Search the items").fill("half a wor")
    site.harness.answer(request, {"approve": True}, by="ben")
    run.wait()
    expect(page.locator(".totals a").last).to_have_text("Paid 1 7.00 EUR")
    expect(page.get_by_label("Search the items")).to_have_value("half a wor")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Try 3 failed items again").click()
    expect(page.locator("#summary")).to_contain_text("may-again-")
    assert len(list(site.harness.runs())) == 2


def test_a_double_click_on_retry_retries_once(site, page):
    run = site.harness.start("broken", 1)
    site.harness.skip(1)
    page.goto(f"/runs/{run.id}")
    form = page.locator("form[action$=retry]").evaluate("form => Object.fromEntries(new FormData(form))")
    button(page, "Retry").dblclick()
    expect(page.get_by_role("heading", level=1)).to_contain_text("running")
    for _ in ("while it runs", "once it has failed again"):
        assert page.request.post(f"/runs/{run.id}/retry", form=form).ok
        site.harness.skip(1)
    assert [entry.action for entry in site.app.state.service.views.audit().items].count("retry") == 1


def test_no_page_is_wider_than_a_phone(site, page):
    run = open_bills(site, page, 3)
    page.set_viewport_size({"width": 360, "height": 740})
    paths = ["/runs", f"/runs/{run.id}", f"/requests/{run.wait().requests[0].id}", "/start", "/audit", "/inbox"]
    for path in paths:
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    button(page, "Decide all 3").click()
    expect(button(page, "Approve 3")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
