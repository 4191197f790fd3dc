"""The limit `payments`, and the daily budget."""

import pytest

from flows.refunds.settings import RefundSettings
from tests.limits.watching import limit, load
from tests.refunds.shops import deployment, outcomes, start_workers
from tests.support.cluster import until


def test_pausing_the_limit_stops_every_payment_though_nothing_is_set(h, service, store):
    h.limits()
    h.set_limit("payments", paused=True)
    runs = [h.start("refund", store.order()), h.start("refund_batch", store.orders([1000, 2000]))]
    h.skip(3600)
    assert not service.calls and load(h, "payments") == (0, 3)
    h.reset_limit("payments")
    assert [runs[0].result()["outcome"], *outcomes(runs[1].result())] == ["refunded"] * 3


def test_payments_keep_to_the_settings():
    with deployment(in_flight=20) as c:
        c.env |= {"PAYMENTS_RATE": "50", "PAYMENTS_CONCURRENCY": "2", "PAYMENTS_DAILY_BUDGET": "usd=100, JPY=5000"}
        c.payments.seconds = 0.05
        start_workers(c, 1)
        dollars, too_much = c.shop.orders([1000] * 12), c.shop.order(4999)
        euros = [c.shop.set(id, currency="EUR") for id in c.shop.orders([1000] * 2)]
        run = c.client.start("refund_batch", dollars + euros)
        for number, request in enumerate(until(lambda: len(found := c.client.requests()) == 4 and found)):
            c.client.answer(request.id, {"approve": True}, by=f"reviewer {number}")
        until(lambda: len(c.shop.ledger()) == 12 and load(c.client, "daily_budget_percent") == (0, 2))
        assert c.payments.most_at_once == 2 and limit(c.client, "payments").rate == 50
        c.client.set_limit("daily_budget_percent", rate=120)
        assert outcomes(run.result(60)) == ["refunded"] * 14
        c.client.set_limit("daily_budget_percent", rate=40)
        (item,) = c.client.start("refund_batch", [too_much]).result(60)["items"]
        assert item["outcome"] == "failed" and item["reason"].startswith("pay costs 49.99, but")


@pytest.mark.parametrize("text", ["50000", "USD=50,000", "USD=1,USD=2", "XYZ=5", "USD=0", "USD=much"])
def test_a_budget_that_is_not_clear_is_refused(monkeypatch, text):
    monkeypatch.setenv("PAYMENTS_DAILY_BUDGET", text)
    with pytest.raises(ValueError, match="payments_daily_budget"):
        RefundSettings()
