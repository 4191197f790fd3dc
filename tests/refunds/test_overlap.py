"""Payments in flight side by side, in one pool process that has never paid before."""

from collections import Counter

import pytest

from tests.refunds.shops import FLOWS, outcomes
from tests.support.cluster import Cluster, until
from tests.support.payments import HOLD


@pytest.mark.parametrize(("empty", "through"), [("postgresql", "url"), ("sqlite", "stripe")], indirect=["empty"])
def test_one_process_has_many_payments_under_way_and_pays_each_once_across_a_kill(store, service, through):
    alone, siblings = store.orders([1000] * 20), store.orders([1000] * 6, customer="kim")
    store.set(alone[0], payment_id="")
    store.sql("update orders set payment_id = 'ch_' || order_id")
    service.script.update({id: [HOLD] for id in alone + siblings})
    with Cluster(FLOWS, fsync="no", in_flight=100, lease_seconds=4) as cluster:
        cluster.env |= {"SHOP_DATABASE_URL": store.url, "PAYMENTS_TIMEOUT_SECONDS": "120", "SHOP_CONNECTIONS": "2"}
        stripe = {"STRIPE_API_KEY": "sk_test_local", "STRIPE_API_BASE": service.stripe_base}
        cluster.env |= stripe if through == "stripe" else {"PAYMENTS_URL": service.url, "STRIPE_API_KEY": ""}
        worker = cluster.worker(slots=1)
        run = cluster.client.start("refund_batch", alone + siblings)
        until(lambda: service.held == 23 and len(cluster.client.requests()) == 3)
        if through == "url":
            [(connections,)] = store.sql("select count(*) from pg_stat_activity where datname = current_database()")
            assert connections <= 2 + 1  # and the one that asks
        cluster.kill(worker)
        cluster.worker(slots=1)
        for request in cluster.client.requests():
            cluster.client.answer(request.id, {"approve": False}, by="ana")
        found = outcomes(run.result(120))
    assert (found[:20], Counter(found[20:])) == (["refunded"] * 20, {"refunded": 3, "denied": 3})
    assert store.ledger() == service.paid and len(service.refunds) == 23 and not store.unsettled()
