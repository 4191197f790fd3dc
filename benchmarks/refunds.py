"""Time the main job beside the release: python -m benchmarks.refunds [--orders N] [--release-orders N] [--repeats N]

One `refund_batch` of small orders, a payment service that takes 300 ms, a PostgreSQL shop that syncs its commits, and
one worker of four slots with task events on. Each side runs its own flows, with the settings that Compose gives it.
"""

import argparse
import statistics
import sys
import time
from typing import NamedTuple

import psutil

from benchmarks.ours import AS_IN_COMPOSE
from benchmarks.scale import cpu_seconds, processes
from orchestrator.store import archiving
from tests.refunds.shops import Shop
from tests.support.cluster import COMMAND, Cluster, until
from tests.support.payments import PaymentServer
from tests.support.postgres import postgres_server
from tests.support.release import RELEASE, release_bin

SERVICE_SECONDS, SLOTS, WARM_UP, PATIENCE = 0.3, 4, 20, 3600


class Measure(NamedTuple):
    seconds: float
    worker_cpu: float
    redis_cpu: float
    most_at_once: int


def measure(orders, released, recorded=True):
    with (
        postgres_server("shop", "secret", "shop", fsync=True) as port,
        PaymentServer(seconds=SERVICE_SECONDS) as service,
        Cluster(["flows.refund_batch"], **({"task_events": True} if released else AS_IN_COMPOSE)) as cluster,
    ):
        shop = Shop(f"postgresql+psycopg://shop:secret@127.0.0.1:{port}/shop").create_tables()
        shop.sql("create index on orders (customer_id); create index on chargebacks (order_id)")
        ids = shop.orders([100 + number % 4000 for number in range(WARM_UP + orders)])
        shop.sql("analyze orders")
        cluster.env = {name: value for name, value in cluster.env.items() if not name.startswith("STRIPE_")}
        cluster.env |= {"SHOP_DATABASE_URL": shop.url, "PAYMENTS_URL": service.url}
        if recorded and not released:
            cluster.env["ORCHESTRATOR_ARCHIVE_URL"] = shop.url
        if not recorded:
            cluster.env["ORCHESTRATOR_FLOWS"] = "benchmarks.unlabelled,flows.refund_batch"
        command = [release_bin() / "orchestrator" if released else COMMAND, "worker", "--name", "refunds"]
        path = {"PYTHONPATH": ""} if released else {}
        worker = cluster.spawn("refunds", [*command, "--concurrency", str(SLOTS)], **path)
        cluster.await_ready(worker)
        cluster.client.start("refund_batch", ids[:WARM_UP]).result(PATIENCE)

        watched = processes(worker), [psutil.Process(cluster.server.pid)]
        before, began = [cpu_seconds(*each) for each in watched], time.perf_counter()
        output = cluster.client.start("refund_batch", ids[WARM_UP:]).result(PATIENCE)
        seconds = time.perf_counter() - began
        if recorded and not released:  # The copy comes after the result, and counts for CPU.
            until(lambda: not archiving.backlog(cluster.client._deployment_.store).owes, PATIENCE, "the archive")
        used = [cpu_seconds(*each) - earlier for each, earlier in zip(watched, before, strict=True)]

        assert output["totals"] == {"refunded": orders}, output["totals"]
        assert shop.ledger() == service.paid and len(service.refunds) == len(ids)
        return Measure(seconds, *used, service.most_at_once)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--orders", type=int, default=2000)
    parser.add_argument("--release-orders", type=int, help="fewer for the release, which is slow; 0 leaves it out")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    theirs = options.orders if options.release_orders is None else options.release_orders
    if options.orders < 1 or options.repeats < 1 or theirs < 0:
        parser.error("--orders and --repeats must be at least 1, and --release-orders at least 0")
    sides = {"orchestrator": options.orders} | ({RELEASE: theirs} if theirs else {})
    found = {side: [] for side in sides}
    for _ in range(options.repeats):
        for side, orders in sides.items():
            found[side].append(measure(orders, released=side == RELEASE))
            print(f"{side} {orders}: {found[side][-1].seconds:.1f} s", file=sys.stderr)
    print("| | Orders | Seconds | Orders a second | Worker CPU an order | Redis CPU an order | Most posts at once |")
    print("|---" * 7 + "|")
    rates = {}
    for side, orders in sides.items():
        seconds, worker, redis, most = map(statistics.median, zip(*found[side], strict=True))
        rates[side] = orders / seconds
        cpu = f"{worker / orders * 1000:.1f} ms | {redis / orders * 1000:.2f} ms"
        print(f"| {side} | {orders:,} | {seconds:.1f} | {rates[side]:.1f} | {cpu} | {most:.0f} |")
    if theirs:
        print(f"{rates['orchestrator'] / rates[RELEASE]:.1f} times as many orders a second as {RELEASE}")


if __name__ == "__main__":
    main()
