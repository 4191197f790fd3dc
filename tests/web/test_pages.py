import html
import re

from tests.web.rig import selection

MARKUP = '"><img src=x onerror=alert(1)></textarea><script>alert(2)</script>{{7*7}}'
TERMS = {"amount": "120.10", "method": '"card"', "pay_on": "2030-01-31", "address.city": "Porto"}


def send(person, request, fields):
    form = {f"answer.{name}".removesuffix("."): value for name, value in fields.items()}
    form |= {"csrf": person.csrf, "opened_at": request.opened_at.isoformat()}
    return person.post(f"/requests/{request.id}", data=form)


def problems(response):
    return [html.unescape(text) for text in re.findall(r'class="problem[^>]*>([^<]*)', response.text)]


def test_markup_shows_as_text(site):
    schema = {"type": "object", "properties": {MARKUP: {"enum": [MARKUP], "description": MARKUP}}}
    options = {"message": MARKUP, "payload": {MARKUP: [{MARKUP: MARKUP}]}, "roles": MARKUP, "policy_version": MARKUP}
    run, (first, second) = site.ask(*[options | {"response_schema": schema}] * 2, run_id=MARKUP, by=MARKUP)
    site.harness.answer(first.id, {MARKUP: MARKUP}, by=MARKUP)
    others = [site.harness.start(flow, MARKUP) for flow in ("echo", "broken")]
    site.harness.skip(1)
    person = site.browser(MARKUP, "operate")
    paths = ["/inbox", "/runs", "/audit", f"/requests/{first.id}", f"/requests/{second.id}"]
    for link in re.findall(r'href="(/runs/[^"]+)"', person.get("/runs").text):
        paths += [link, *re.findall(r'href="(/runs/[^"#]+/nodes/[^"#]+)"', person.get(link).text)]
    assert len(paths) > 8 + len(others) and run.id == MARKUP
    pages = [person.get(path) for path in paths]
    filters = {"/inbox": ("search", "flow", "role", "run_id"), "/runs": ("flow", "run_id"), "/audit": ("run_id",)}
    for path, names in [*filters.items(), ("/runs", [MARKUP])]:
        pages.append(person.get(path, params=dict.fromkeys(names, MARKUP), follow_redirects=True))
    form = {"csrf": person.csrf, "selected": selection(second), "back": MARKUP, "flow": MARKUP, "input": MARKUP}
    pages += [person.post(path, data=form) for path in ("/decide", "/start")]
    pages.append(person.post("/decide", data=form | {"confirmed": "yes"}))
    for page in pages:
        content = page.text.partition("<main")[2]
        assert "&lt;img src=x" in content and "<img" not in page.text and page.text.count("<script") == 1, page.url
        assert "default-src 'none'" in page.headers["content-security-policy"]


def test_the_form_gives_each_field_its_type(site):
    run, person = site.harness.start("settle"), site.browser()
    (request,) = run.wait().requests
    more = {"copies": "3", "notify": ['"mail"', '"phone"'], "urgent": "true", "extra": '{"a": 1}', "reference": "007"}
    assert send(person, request, TERMS | more).status_code == 303
    assert run.result() == {
        "amount": "120.10", "method": "card", "pay_on": "2030-01-31", "address": {"city": "Porto"}, "copies": 3,
        "notify": ["mail", "phone"], "urgent": True, "reference": "007", "extra": {"a": 1}, "pin": "",
    }  # fmt: skip


def test_every_error_stands_beside_its_field_and_entries_are_kept(site):
    run, person = site.harness.start("settle"), site.browser()
    (request,) = run.wait().requests
    wrong = {"amount": "900", "address.city": " ", "copies": "0", "extra": "{", "pin": "4-3-2-1"}
    page = send(person, request, TERMS | wrong)
    assert page.status_code == 422 and 'value="900"' in page.text and "4-3-2-1" not in page.text
    assert problems(page) == [
        "Amount must be at most 500.",
        "Address: City is required.",
        "Copies must be at least 1.",
        "Extra must be valid JSON.",
        "Pin is sensitive, and was not kept. Enter it again.",
    ]
    assert run.info().requests == [request]


def test_a_validators_refusal_comes_back_to_the_inbox(site):
    run, person = site.harness.start("settle"), site.browser()
    send(person, run.wait().requests[0], TERMS | {"reference": "unknown"})
    run.wait()
    assert "the ledger has no such reference" in person.get("/inbox").text
    assert "reopened" in person.get("/audit").text


def test_plain_answers(site):
    schemas = [None, {"type": "integer"}, {"type": "boolean"}, {"type": "array"}, {"enum": ["a", 2]}]
    run, requests = site.ask(*({"response_schema": schema} for schema in schemas))
    person = site.browser()
    for request, text in zip(requests, ["250", "250", "false", "[1]", "2"], strict=True):
        assert problems(send(person, request, {"": ""})) == ["Answer is required."]
        assert send(person, request, {"": text}).status_code == 303
    assert run.result() == ["250", 250, False, [1], 2]


def test_a_cleared_default_does_not_come_back(site):
    fields = {"memo": {"type": "string", "default": "Goodwill"}, "amount": {"type": "integer", "default": 100}}
    run, (request,) = site.ask({"response_schema": {"type": "object", "properties": fields}})
    person = site.browser()
    assert problems(send(person, request, {"memo": "", "amount": ""})) == ["Amount is required."]
    send(person, request, {"memo": "", "amount": "5"})
    assert run.result() == [{"memo": "", "amount": 5}]


def test_a_stale_page_cannot_answer_a_new_question(site):
    run, person = site.harness.start("haggle"), site.browser()
    (first,) = run.wait().requests
    send(person, first, {"approve": "true"})
    site.harness.skip(1)
    page = send(person, first, {"approve": "true"})
    assert page.status_code == 409 and "Pay 900?" in page.text


def test_one_decision_for_many_has_a_result_for_each(site):
    options = [{"separate": "a"}, {"separate": "a"}, {}, {"roles": "finance"}, {"response_schema": None}, {}]
    run, requests = site.ask(*options)
    site.harness.answer(requests[2].id, {"approve": False}, by="ben")
    person = site.browser("ana", "review")
    form = {"csrf": person.csrf, "selected": [*map(selection, requests)], "answer.approve": "true"}
    assert "Approve" in person.post("/decide", data=form).text and len(run.info().requests) == 5
    assert person.post("/decide", data=form | {"confirmed": "yes", "answer.approve": ""}).status_code == 422
    page = person.post("/decide", data=form | {"confirmed": "yes"})
    assert "2 of 6 recorded" in page.text
    for reason in ("somebody else", "already answered by ben", "role finance", "another kind of answer"):
        assert sum(reason in problem for problem in problems(page)) == 1
    assert {request.id for request in run.info().requests} == {requests[n].id for n in (1, 3, 4)}


def test_one_decision_for_many_leaves_out_an_optional_field_that_differs(site):
    def asking(most, *required):
        fields = {"approve": {"type": "boolean"}, "amount": {"type": "number", "maximum": most}}
        return {"response_schema": {"type": "object", "properties": fields, "required": ["approve", *required]}}

    run, requests = site.ask(asking(10), asking(20), asking(10), asking(10, "amount"))
    person = site.browser("ana", "review")
    form = {"csrf": person.csrf, "selected": [*map(selection, requests)], "answer.approve": "false"}
    page = person.post("/decide", data=form).text
    assert "Deny 3" in page and "answer.amount" not in page
    assert "3 of 4 recorded" in person.post("/decide", data=form | {"confirmed": "yes"}).text
    site.harness.answer(requests[3].id, {"approve": True, "amount": 1})
    assert run.result()[:3] == [{"approve": False}] * 3


def test_starting_from_a_file_or_json(site):
    site.harness.skip()
    person = site.browser("sam", "submit")

    def start(file=None, **fields):
        form = {"csrf": person.csrf, "flow": "halves", "proposed_id": "once"} | fields
        return person.post("/start", data=form, files=file and {"file": ("n.json", file)})

    assert "item 2" in problems(start(b'[2, "x"]'))[0]
    assert "not both" in problems(start(b"[2]", input="[2]"))[0]
    assert "not valid JSON" in problems(start(input="[2"))[0]
    assert "takes an input" in problems(start())[0]
    assert "Did you mean halves" in problems(start(flow="halfs"))[0]
    assert [start(b"[2, 8]").headers["location"] for _ in range(2)] == ["/runs/once"] * 2
    assert start(input="[4]", run_id="once").status_code == 409
    assert site.harness.run("once").result() == [1, 4]


def test_a_wide_run_is_shown_a_page_at_a_time(site):
    run = site.harness.start("halves", [*range(0, 240, 2), 7])
    run.wait()
    person = site.browser()
    page = person.get(f"/runs/{run.id}").text
    assert page.count("/nodes/") < 20 and 'class="node completed"' in page
    wide = re.search(r'href="([^"#]+)#children">109 more', page)[1]
    assert "7 is odd" not in person.get(wide).text
    assert "7 is odd" in person.get(wide, params={"offset": 100}).text
    (failed,) = re.findall(r'<td class="depth-0">\s*<a href="([^"]+)"', person.get(f"{wide}?status=failed").text)
    assert "Traceback" in person.get(failed).text
