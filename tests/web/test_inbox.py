"""The inbox's table, and one decision for many."""

import html
import json
import re

import pytest

from orchestrator import Display, Money
from tests.web.rig import selection
from tests.web.shown_flows import some_bills

BILLS = [
    {"number": "A", "total_cents": 90050, "supplier": "Zeta"},
    {"number": "B", "total_cents": 100000, "supplier": "acme"},
    {"number": "C", "total_cents": 500, "currency": "JPY", "supplier": "Béla"},
    {"number": "D", "total_cents": 2500, "supplier": "Acme"},
    {"number": "E", "total_cents": 1234, "currency": "???"},
]


def words(response):
    return " ".join(
        html.unescape(re.sub(r"<[^>]+>", "", response.text.partition("<main")[2].partition("</main")[0])).split()
    )


def listed(person, **query):
    return "".join(re.findall(r">Pay bill (\S+)\?<", person.get("/inbox", params=query).text))


def confirm(person, page, **fields):
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    return person.post("/decide", data={name: html.unescape(value) for name, value in hidden} | fields)


def test_sorting_filters_search_and_sums(site):
    site.harness.start("bills", BILLS).wait()
    person = site.browser("ana", "review")
    page = words(person.get("/inbox"))
    assert "5 open, for 1,925.50 EUR + 500 JPY" in page and "900.50 EUR" in page and "90050" not in page
    assert listed(person, sort=".total_cents") == "EDABC" and listed(person, sort="-message") == "EDCBA"
    assert listed(person, sort="-.supplier")[:2] == "AC"
    for query, found in [
        ({".total_cents": ">= 25 < 1,000"}, "ACD"),
        ({".total_cents": "> 25 eur"}, "AB"),
        ({".total_cents": "900.5"}, "A"),
        ({".supplier": "ACME", ".total_cents": "<100"}, "D"),
        ({".no_such_column": "a"}, ""),
        ({"search": "BÉLA toner"}, "C"),
        ({"search": "1000.00"}, "B"),
        ({"flow": "ask"}, ""),
    ]:
        assert listed(person, sort="message", **query) == found, query
    for unclear in ("12,50", "about 5", "1.2.3"):
        refused = person.get("/inbox", params={".total_cents": unclear})
        assert refused.status_code == 422 and "takes numbers" in refused.text and "Decide all" not in refused.text


def test_a_flow_that_declares_nothing_gets_columns_from_its_payloads(site):
    site.ask(
        *({"message": f"Pay bill {n}?", "payload": {"order": {"weight": n * 3}}} for n in (4, 2, 3)), {"payload": 7}
    )
    assert listed(site.browser(), sort="-.weight", **{".weight": "> 6"}) == "43"


def test_the_inbox_is_never_said_to_be_empty_while_requests_are_open(site):
    run, requests = site.ask({"roles": "finance"}, {"roles": "finance", "timeout": 60})
    reviewer, finance = site.browser("ana", "review"), site.browser("ben", "finance")
    assert "2 open requests need a role that you do not have" in words(reviewer.get("/inbox"))
    assert (
        "2 open" in words(reviewer.get("/inbox?show=all"))
        and 'name="selected"' not in reviewer.get("/inbox?show=all").text
    )
    assert requests[0].id in finance.get("/inbox?cursor=99999").text
    assert "0 open" in words(site.browser("eve", "legal").get("/inbox?show=all"))
    site.store.redis.hincrby(site.store.keys.config, "skew", 61_000)  # No worker sweeps it.
    assert "1 open" in words(finance.get("/inbox"))
    run.cancel()
    assert "Nothing is waiting for you" in words(finance.get("/inbox"))


def test_all_that_match_are_those_that_were_listed(site):
    run = site.harness.start("bills", some_bills(120))
    run.wait()
    person = site.browser("ana", "review")
    page = person.post("/decide", data={"csrf": person.csrf, "matching": "all", "back": ".total_cents=>101"})
    assert page.text.count("Pay bill") == 110 and "72,105.00 EUR" in page.text
    later = site.harness.start("bills", [{"number": "late", "total_cents": 900000}])
    later.wait()
    for _ in ("once", "and by a reload"):
        assert "110 of 110 recorded as approved" in words(confirm(person, page, **{"answer.approve": "true"}))
    assert (len(run.wait().requests), len(later.wait().requests)) == (10, 1)


def test_the_confirmation_leaves_out_what_this_person_cannot_decide(site):
    options = [{"separate": "a"}, {"separate": "a"}, {"separate": "b"}, {"separate": "b"}, {"exclude_starter": True}]
    run, requests = site.ask(*options, by="Ana")
    site.harness.answer(requests[2], {"approve": False}, by="ANA")
    person = site.browser("ana", "review")
    page = person.post("/decide", data={"csrf": person.csrf, "selected": [*map(selection, requests)]})
    for said in (
        "Approve 1 request",
        "linked to another of these",
        "by ANA: denied",
        "answered a linked",
        "You started",
    ):
        assert said in words(page)
    assert "1 also needs somebody else" in words(confirm(person, page, **{"answer.approve": "true"}))
    assert len(run.wait().requests) == 3


def test_what_was_typed_for_one_request_is_checked_by_its_own_schema(site):
    def asking(most):
        fields = {"approve": {"type": "boolean"}, "amount": {"type": "number", "maximum": most}}
        return {"response_schema": {"type": "object", "properties": fields, "required": ["approve"]}}

    run, requests = site.ask(asking(10), asking(20), asking(30))
    typed = [{"answer.amount": ["15"]}, {"answer.amount": ["15"], "answer.approve": ["false"]}]
    person, drafts = site.browser(), json.dumps(dict(zip(map(selection, requests), typed, strict=False)))
    page = person.post("/decide", data={"csrf": person.csrf, "selected": [*map(selection, requests)], "drafts": drafts})
    results = words(confirm(person, page, **{"answer.approve": "true"}))
    assert "2 of 3 recorded" in results and "must be at most 10" in results
    site.harness.answer(requests[0], {"approve": False})
    assert run.result()[1:] == [{"approve": True, "amount": 15}, {"approve": True}]


def test_a_copied_sensitive_number_or_date_is_on_no_page(site):
    run = site.harness.start("salary", {"pay": "7312.55", "account": 48151623, "born": "1984-03-09"})
    (request,) = run.wait().requests
    person = site.browser()
    form = {"csrf": person.csrf, "selected": selection(request)}
    pages = [person.get("/inbox"), person.get(f"/requests/{request.id}"), person.post("/decide", data=form)]
    assert all("0 matching" in words(person.get(f"/inbox?search={text}")) for text in ("7312", "48151623", "1984"))
    site.harness.answer(request, {"approve": True})
    run.result()
    pages += [person.get(path) for path in ("/audit", "/api/audit/export", f"/runs/{run.id}")]
    for page in pages:
        assert "********" in page.text and not re.search("7,?312.55|48151623|1984-03", page.text), page.url


def test_a_form_sent_with_no_sign_in_is_said_to_be_lost(site):
    stranger = site.stranger()
    there = stranger.post("/requests/x", headers={"referer": "http://testserver/requests/x?back=a"}).headers["location"]
    page = stranger.get(there).text
    assert "what you sent was not recorded" in page and 'value="/requests/x?back=a"' in page


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (Money, "needs a currency"),
        (lambda: Money(currency="EURO"), "ISO 4217"),
        (lambda: Display(colums=["a"]), "colums"),
        (lambda: Display(failed=["lost"], unknown=["lost"]), "both"),
    ],
)
def test_a_wrong_display_is_refused(make, said):
    with pytest.raises(ValueError, match=said):
        make()
