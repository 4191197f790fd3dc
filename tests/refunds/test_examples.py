"""`batch_review`, `investigate` and `code_repair` on real workers."""

import ast

import pytest

from flows import code_repair, investigate
from tests.refunds.shops import deployment


@pytest.fixture(scope="module")
def cluster():
    with deployment() as cluster:
        cluster.worker(slots=1)
        yield cluster


def test_batch_review_decides_each_row_and_pays_nothing(cluster):
    columns = ("order_id", "amount_usd", "placed_days_ago", "chargeback_open", "prior_refunds_12mo")
    expected = [
        (("007", "49.99", 30, False, 2), "AUTO_APPROVE"),
        (("b", 50, 0, False, 0), "MANUAL_REVIEW"),
        (("c", 1.5, 0, False, 3), "MANUAL_REVIEW"),
        (("d", "1", 31, False, 0), "DENY"),
        (("007", "1", 0, True, 0), "DENY"),
    ]
    rows = [dict(zip(columns, row, strict=True)) for row, _ in expected]
    decisions = [{"order_id": row[0], "decision": decision} for row, decision in expected]
    assert cluster.client.start("batch_review", rows).result(60) == {"decisions": decisions}
    assert cluster.client.start("batch_review", []).result(60) == {"decisions": []}
    assert not cluster.payments.calls


def test_investigate_follows_links_no_deeper_than_its_limit(cluster):
    shop = cluster.shop
    chain = [shop.order(cents, customer=by) for by, cents in zip("aabbcc", [1, 2, 2, 3, 3, 4], strict=True)]
    shop.chargeback(chain[2])
    report = cluster.client.start("investigate", chain[0]).result(60)
    assert [(o["order_id"], o["depth"], o["link"], o["chargeback_open"]) for o in report["orders"]] == [
        (chain[0], 0, None, False),
        (chain[1], 1, "same customer", False),
        (chain[2], 2, "same amount and day", True),
        (chain[3], 3, "same customer", False),
    ]
    assert report["limits_reached"] == ["depth"]


def test_investigate_ends_by_itself_on_a_cycle(cluster):
    ids = cluster.shop.orders([11, 12, 13], customer="few")
    report = cluster.client.start("investigate", ids[0]).result(60)
    assert ([order["order_id"] for order in report["orders"]], report["limits_reached"]) == (ids, [])


def test_investigate_keeps_to_its_budget(cluster):
    ids = cluster.shop.orders(range(100, 200), customer="many")
    report = cluster.client.start("investigate", ids[0]).result(60)
    assert "budget" in report["limits_reached"]
    assert report["rows_read"] == investigate.BUDGET_ROWS


def test_investigate_keeps_to_its_count(cluster):
    shop = cluster.shop
    hub = shop.orders(range(300, 303), customer="hub")
    for cents in range(300, 303):
        for other in shop.orders([cents] * 2):
            shop.orders([int(other) * 100 + n for n in range(6)], customer=other)
    report = cluster.client.start("investigate", hub[0]).result(60)
    assert len({order["order_id"] for order in report["orders"]}) == len(report["orders"]) == investigate.MAX_ORDERS
    assert "count" in report["limits_reached"]


@pytest.mark.parametrize(
    ("source", "repaired", "rounds"),
    [
        ("x = 1\n", "x = 1\n", 0),
        ("", "", 0),
        ("def f(x)  \n    print 'é'\ny = f((1, 2)", "def f(x):\n    print('é')\ny = f((1, 2))\n", 4),
        ("if 'é' # why\r\n    pass", "if 'é': # why\r\n    pass\r\n", 2),
        ('s = """a \nb""" \n', 's = """a \nb"""\n', 1),
    ],
)
def test_code_repair_goes_on_until_clean(cluster, source, repaired, rounds):
    output = cluster.client.start("code_repair", source).result(60)
    assert output == {"source": repaired, "problems": [], "clean": True, "rounds": rounds}
    ast.parse(repaired)


@pytest.mark.parametrize(("source", "rounds"), [("if x\n    pass\n" * 15, code_repair.MAX_ROUNDS), ("x = = 1\n", 0)])
def test_code_repair_gives_up_and_says_what_is_left(cluster, source, rounds):
    output = cluster.client.start("code_repair", source).result(60)
    assert (output["clean"], output["rounds"], len(output["problems"])) == (False, rounds, 1)
