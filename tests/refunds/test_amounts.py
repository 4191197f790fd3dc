"""What is paid: parts of orders, reviewers' amounts and currencies. And the preview, which must agree."""

import pytest

from flows.refunds.settings import settings
from orchestrator import InvalidAnswerError
from tests.refunds.shops import outcomes

YES = {"approve": True}
sqlite_only = pytest.mark.parametrize("empty", ["sqlite"], indirect=True)


def paid(service):
    return {order_id: sum(payments.values()) for order_id, payments in service.paid.items()}


@sqlite_only
def test_each_way_to_ask_for_a_part(h, store, service):
    asked = [{"amount": "1.00"}, {"amount": 1.1}, {"amount_usd": " 2 "}, {"amount_cents": 250}, {"amount": ""}]
    asked += [{"amount": "3.100", "amount_cents": "310", "currency": "usd"}, {"amount": None, "currency": "USD"}]
    ids = store.orders([3766] * len(asked))
    output = h.start("refund_batch", [row | {"order_id": id} for id, row in zip(ids, asked, strict=True)]).result()
    assert paid(service) == dict(zip(ids, [100, 110, 200, 250, 3766, 310, 3766], strict=True))
    assert store.ledger() == service.paid
    assert (output["amounts"], output["summary"]) == ({"refunded": {"USD": 8502}}, ["Refunded: 7, for 85.02 USD"])
    [again] = h.start("refund_batch", [{"order_id": ids[0], "amount": "5"}]).result()["items"]
    assert (again["outcome"], again["amount_cents"]) == ("already_refunded", 100)


@sqlite_only
def test_a_bad_amount_fails_its_item_alone_and_the_preview_says_so(h, store, service):
    bad = [
        ({"amount": "10.01"}, "more than the order's 10.00 USD"),
        ({"amount": "1e999"}, "more than the order's"),
        ({"amount": 0}, "more than 0"),
        ({"amount_cents": -5}, "more than 0"),
        ({"amount": "1.005"}, "more decimals"),
        ({"amount": "1e-999"}, "more decimals"),
        ({"amount_cents": 1.5}, "more decimals"),
        ({"amount": "1,00"}, "not a number"),
        ({"amount": "NaN"}, "not a number"),
        ({"amount": True}, "not a number"),
        ({"amount": 1, "amount_cents": 1}, "amounts that differ"),
        ({"currency": "EUR"}, "is in USD"),
        ({"Amount": "1.00"}, "'Amount' is not read"),
    ]
    *ids, fine = store.orders([1000] * (len(bad) + 1))
    rows = [row | {"order_id": id} for id, (row, _) in zip(ids, bad, strict=True)] + [{"order_id": fine, "why": "x"}]
    for flow in ("refund_batch_preview", "refund_batch"):
        output = h.start(flow, rows).result()
        for item, (_, cause) in zip(output["items"], bad, strict=False):
            assert (item["outcome"], item["currency"]) == ("failed", "USD") and cause in item["reason"]
        assert output["warnings"] == ["Keys that are not used (2): Amount, why"]
    assert paid(service) == {fine: 1000}


@sqlite_only
def test_the_rows_of_one_order_must_agree(h, store, service):
    differ, blank, agree = store.orders([1000] * 3)
    asked = [(differ, 1), (differ, 2), (blank, 1), (blank, None), (agree, "10.00"), (agree, None)]
    output = h.start("refund_batch", [{"order_id": id, "amount": amount} for id, amount in asked]).result()
    assert outcomes(output) == ["failed"] * 4 + ["refunded", "already_refunded"]
    assert "1.00 USD and 2.00 USD" in output["items"][0]["reason"]
    assert (paid(service), output["amounts"]) == ({agree: 1000}, {"refunded": {"USD": 1000}})


@sqlite_only
def test_the_thresholds_apply_to_the_amount_asked(h, store, service):
    small, large = store.orders([900_000] * 2)
    run = h.start("refund_batch", [{"order_id": small, "amount": "49.99"}, {"order_id": large, "amount": 50}])
    [request] = run.wait().requests
    assert (request.message, request.roles) == (f"Refund 50.00 USD of 9,000.00 USD for order {large}?", [])
    h.answer(request.id, YES, by="ana")
    assert outcomes(run.result()) == ["refunded"] * 2
    assert paid(service) == {small: 4999, large: 5000}


@sqlite_only
@pytest.mark.parametrize("flow", ["refund", "refund_batch"])
def test_the_lower_of_two_reviewers_amounts_is_paid(h, store, service, flow):
    order_id = store.order(900_010)
    run = h.start(flow, order_id if flow == "refund" else [order_id])
    first, second = run.wait().requests
    for wrong in (9000.11, "9000.11", 0, "0", -1, "much"):
        with pytest.raises(InvalidAnswerError, match="amount"):
            h.answer(first.id, YES | {"amount": wrong}, by="ana")
    h.answer(first.id, YES | {"amount": 1.005}, by="ana")
    assert len(run.wait().requests) == 2  # the worker has refused it
    h.answer(first.id, YES | {"amount": 20.1}, by="ana")
    assert (run.wait().status, paid(service)) == ("waiting", {})
    h.answer(second.id, YES | {"amount": "9000.10"}, by="ben")
    assert "for less than 9,000.10 USD" in str(run.result())
    assert store.ledger() == service.paid == {order_id: {f"refund-{order_id}": 2010}}


def test_currencies_are_shown_paid_and_added_each_by_itself(h, store, service):
    dollars, yen, part, wrong, odd, bad = store.orders([1000, 12_000, 12_000, 500, 500, 500])
    h.start("refund_batch", [dollars]).result()  # the column is added while the worker runs
    for order_id in (yen, part, wrong, odd):
        store.set(order_id, currency="jpy")
    store.set(bad, currency="yen")
    rows = [store.order(700), yen, {"order_id": part, "amount": "300"}, {"order_id": wrong, "amount_usd": 1}]
    run = h.start("refund_batch", [*rows, {"order_id": odd, "amount": "1.5"}, bad])
    requests = run.wait().requests
    assert sorted(request.message for request in requests) == [
        f"Refund {amount} for order {id}? ({role})"
        for id, amount in ((yen, "¥12,000"), (part, "¥300 of ¥12,000"))
        for role in ("finance", "manager")
    ]
    for request in requests:
        assert "amount_usd" not in request.payload
        h.answer(request.id, YES, by=request.roles[0])
    output = run.result()
    assert outcomes(output) == ["refunded"] * 3 + ["failed"] * 3
    assert output["amounts"] == {"refunded": {"JPY": 12_300, "USD": 700}}
    assert output["summary"] == ["Refunded: 3, for ¥12,300 and 7.00 USD", "Failed: 3"]
    assert service.bodies[part] == [{"order_id": part, "amount_cents": 300, "currency": "JPY"}]
    assert service.bodies[dollars] == [{"order_id": dollars, "amount_cents": 1000}]


def test_the_preview_foretells_the_batch_and_changes_nothing(h, store, service):
    small, large, before, old = *store.orders([1000, 600_000, 1000]), store.order(age=40)
    store.refunded(before)
    store.refunded(store.order(customer="ann"))
    anns = store.orders([100] * 3, customer="ann")
    rows = [small, large, before, old, "typo", small, *anns]
    preview = h.start("refund_batch_preview", rows).result()
    expected = ["would_refund", "review", "already_refunded", "denied", "failed", "repeated"]
    assert outcomes(preview) == [*expected, "would_refund", "would_refund", "review"]
    assert preview["summary"][:2] == ["Would refund: 3, for 12.00 USD", "Review: 2, for 6,001.00 USD"]
    assert preview["warnings"] == [
        "Unknown orders (1): typo",
        f"Orders that are named more than once, and decided once (1): {small}",
    ]
    assert outcomes(h.start("refund_preview", small).result()) == ["would_refund"]
    assert (service.calls, len(store.ledger()), store.sql("select * from refund_attempts")) == ({}, 2, [])
    assert len(h.start("refund_batch", rows).wait().requests) == 3
    assert sum(paid(service).values()) == preview["amounts"]["would_refund"]["USD"]


@sqlite_only
def test_without_a_payment_service_everything_says_so(h, store, monkeypatch):
    monkeypatch.setattr(settings, "payments_url", None)
    small, large, single = store.orders([1000, 9000, 1000])
    assert "Only recorded" in h.start("refund_batch_preview", [small]).result()["warnings"][0]
    run = h.start("refund_batch", [small, large, small])
    [request] = run.wait().requests
    assert "Only recorded" in request.payload["payment"]
    h.answer(request.id, YES, by="ana")
    output = run.result()
    assert all("Only recorded" in text for text in [output["warnings"][0], *(i["reason"] for i in output["items"])])
    assert "10.00 USD recorded." in h.start("refund", single).wait().messages[0]
    assert "Only recorded" in h.start("refund", single).result()["reason"]
