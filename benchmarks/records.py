"""Time the archive: python -m benchmarks.records [--executions N] [--orders N] [--repeats N]

First, searches of a PostgreSQL that holds N labelled executions, half in batches of 2,000 and half in runs of one.
Then the main job of benchmarks.refunds, with its labels and the archive, and with neither. 0 leaves a part out.
"""

import argparse
import datetime as dt
import itertools
import random
import statistics
import sys
import time
import uuid

import httpx

from benchmarks import refunds
from orchestrator import Client
from orchestrator.archive import writing
from orchestrator.archive.database import Archive
from orchestrator.archive.tables import executions, runs
from orchestrator.store import access
from tests.support.cluster import Cluster
from tests.support.postgres import Postgres
from tests.web.rig import FLOWS, serve

BATCH, CUSTOMERS, CALLS = 2000, 100_000, 30
BEGINNING = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)


def fill(url, count):
    """Through the functions that a worker writes with. Order n was placed n minutes after the beginning."""
    archive, chance, sequence = Archive(url, None), random.Random(0), itertools.count(1)
    no_run = {column.name: None for column in runs.c if column.name != "namespace"}
    no_execution = {column.name: None for column in executions.c if column.name != "namespace"}
    for first in range(0, count, BATCH):
        numbers = range(first, min(first + BATCH, count))
        groups, pairs = [[n] for n in numbers] if first // BATCH % 2 else [numbers], []
        for group in groups:
            at, size = BEGINNING + dt.timedelta(minutes=group[0]), len(group)
            run = no_run | {
                "uid": uuid.uuid4().hex,
                "id": f"run-{group[0]}",
                "flow": "refund_batch" if size > 1 else "refund",
                "status": "completed",
                "priority": "normal",
                "sequence": next(sequence),
                "started_at": at,
                "ended_at": at,
                "steps": size,
                "steps_finished": size,
                "steps_undone": 0,
                "labelled": size,
                "labels": {},
            }
            for number, n in enumerate(group, 1):
                outcome = chance.choices(["refunded", "denied", "failed"], [94, 5.9, 0.1])[0]
                labels = {"order": f"ORD-{n}", "customer": f"C-{chance.randrange(CUSTOMERS)}", "outcome": outcome}
                pairs.append(
                    (
                        run,
                        no_execution
                        | {
                            "id": uuid.uuid4().hex[:16],
                            "number": number,
                            "sequence": next(sequence),
                            "node": "process_order",
                            "path": f"refund@1/process_order@{n}",
                            "status": "completed",
                            "queue": "orchestrator",
                            "attempts": 1,
                            "created_at": at,
                            "labels": labels,
                            "input": f"ORD-{n}",
                            "output": labels
                            | {"amount_cents": n % 9000, "reason": "Small, recent and without a chargeback"},
                        },
                    )
                )
        with archive.writing() as session:
            writing.replace_runs(session, list({run["uid"]: run for run, _ in pairs}.values()))
            writing.add_executions(session, pairs)
    with archive.writing() as session:
        session.sql.exec_driver_sql("analyze")  # As autovacuum would have by now.
    archive.close()


def searches(count):
    chance = random.Random(1)

    def order():
        return f"ORD-{chance.randrange(count)}"

    def day():
        return BEGINNING + dt.timedelta(minutes=chance.randrange(count))

    def page(found):
        return list(itertools.islice(found, 50))

    with Postgres() as server, Cluster([FLOWS], archive_url=server.url()) as cluster:
        began = time.perf_counter()
        fill(server.url(), count)
        print(f"Wrote {count:,} executions in {time.perf_counter() - began:.0f} s", file=sys.stderr)
        client = Client(cluster.url, archive_url=server.url())
        token = access.create_token(client._deployment_.store, "bench", ["operate"])
        http = httpx.Client(base_url=serve(cluster)[1], headers={"authorization": f"Bearer {token}"}, timeout=60)

        def get(path, **query):
            return http.get(path, params=query).raise_for_status().text

        calls = {
            "find(order=)": lambda: list(client.find(order=order())),
            "find(outcome=), the first 50": lambda: page(client.find(outcome="refunded")),
            "find(customer=, outcome=)": lambda: [
                *client.find(customer=f"C-{chance.randrange(CUSTOMERS)}", outcome="refunded"),
                1,
            ],
            "runs(), the first 50": lambda: page(client.runs()),
            "runs(labels=order)": lambda: list(client.runs(labels={"order": order()})),
            "runs(labels=outcome), the first 50": lambda: page(client.runs(labels={"outcome": "refunded"})),
            "runs(flow=), the first 50": lambda: page(client.runs(flow="refund_batch")),
            "runs(until=), the first 50": lambda: page(client.runs(until=day())),
            "runs(labels=outcome, until=), the first 50": lambda: page(
                client.runs(labels={"outcome": "refunded"}, until=day())
            ),
            "GET /api/executions?label=order": lambda: get("/api/executions", label=f"order={order()}"),
            "GET /runs": lambda: get("/runs"),
            "GET /find?q=order": lambda: get("/find", q=f"order={order()}"),
            "GET /find?q=outcome": lambda: get("/find", q="outcome=refunded"),
        }
        print(f"| Among {count:,} executions | Median ms | Slowest of {CALLS} |\n|---|---|---|")
        for name, call in calls.items():
            times = []
            for _ in range(CALLS + 1):
                began = time.perf_counter()
                assert call(), name
                times.append((time.perf_counter() - began) * 1000)
            print(f"| `{name}` | {statistics.median(times[1:]):.1f} | {max(times[1:]):.1f} |", flush=True)
        http.close()
        client.close()


def main_job(orders, repeats):
    found = {False: [], True: []}
    for _ in range(repeats):
        for recorded, measures in found.items():
            measures.append(refunds.measure(orders, released=False, recorded=recorded))
    print(f"\n| {orders:,} orders | Seconds | Worker CPU seconds | Redis CPU seconds |\n|---|---|---|---|")
    medians = [[statistics.median(column) for column in zip(*measures, strict=True)][:3] for measures in found.values()]
    ratios = [after / before for before, after in zip(*medians, strict=True)]
    for name, row in zip(("With neither", "With labels and the archive", "Ratio"), (*medians, ratios), strict=True):
        print(f"| {name} |", " | ".join(f"{figure:.2f}" for figure in row), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"executions": 1_000_000, "orders": 2000, "repeats": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if options.executions:
        searches(options.executions)
    if options.orders and options.repeats:
        main_job(options.orders, options.repeats)


if __name__ == "__main__":
    main()
