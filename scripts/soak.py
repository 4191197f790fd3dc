"""Runs `refund_batch` against a payment service that fails at random, while killing workers, Redis and the
archive's PostgreSQL.

    python -m scripts.soak [--orders 5000] [--kills 30] [--seed 0] [--minutes 20] [--in-flight 10] [--postgresql]
    python -m scripts.soak --failover [--replicas 1] [any of those but --postgresql]
    python -m scripts.soak --together --orders 900 --kills 4

What stays open is settled, once the service has forgotten its keys, by a second batch and by `reconcile`.
It exits with 1 if an order is lost, paid twice or without its approvals, if the ledger, the outcomes and the service
disagree, if the archive differs from what happened, or if time runs out. It starts its own servers, workers and shop,
and needs the `dev` extra.

With --failover, Redis is three servers and three sentinels, and each kill is of the primary, mostly after its links
are cut. It also fails if an acknowledged start, answer or cancel is lost, which --replicas 0 brings about.

--together adds an upgrade from the first release, limits, signals, undo, a schedule, the archive and task events.
It also fails if a limit is passed, or if a key, a permit or a process is left over.
"""

import argparse
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import nullcontext
from typing import Any

from orchestrator import ConflictError, Run
from scripts.orders import Order, make_orders
from scripts.soak_archive import RETENTION_SECONDS, Witness
from scripts.soak_failover import soak_failover
from scripts.soak_together import soak_together
from tests.refunds.shops import deployment, start_workers
from tests.support.payments import BUSY, DROP, FAILED, PENDING
from tests.support.postgres import Postgres, postgres_server

WORKERS, SLOTS, LEASE_SECONDS, FAILURE_RATE = 2, 4, 3, 0.1
ATTEMPTS, KEY_SECONDS = 5, 20
POSTS_A_SECOND = 60  # at most: the service is that slow, so that every kill finds payments under way
FAULTS = [409, 429, 500, 503, DROP, BUSY] * 2 + [FAILED]
LASTING_FAULTS = [[DROP] * ATTEMPTS, [503] * ATTEMPTS, [PENDING]]  # each for 1% of the orders
VICTIMS = ("worker", "postgres", "worker", "redis", "worker", "postgres", "redis", "everything")


class Soak:
    def __init__(
        self, cluster: Any, orders: dict[str, Order], chance: random.Random, seconds: float, witness: Witness
    ) -> None:
        self.cluster, self.orders, self.chance, self.witness = cluster, orders, chance, witness
        self.kills: Counter[str] = Counter()
        self.problems: list[str] = []
        self.approvals: Counter[tuple[str, str]] = Counter()  # by run and order
        self.findings: Counter[bool] = Counter()
        self.outcomes: dict[str, str] = {}
        self._deadline = time.monotonic() + seconds
        self._workers: list[subprocess.Popen[bytes]] = start_workers(cluster, WORKERS, slots=SLOTS)

    def run(self, rounds: int) -> Any:
        """Kills are spaced by payments made, so that they fall within the batch on a machine of any speed."""
        run = self.cluster.client.start("refund_batch", list(self.orders))
        step = 0.8 * sum(order.is_due for order in self.orders.values()) / rounds
        for number in range(rounds):
            self._tend(run, until_paid=(number + self.chance.random()) * step)
            if run.info().status != "running":
                self.problems.append(f"the batch was {run.info().status} after only {number} rounds of kills")
                break
            self._kill(VICTIMS[number % len(VICTIMS)])
        return self._finish(run, list(self.orders))

    def settle(self) -> None:
        """Half of what is unknown is submitted again, and `reconcile` gets the rest."""
        for id, outcome in self.outcomes.items():
            if outcome == "pending":
                self.cluster.payments.finish(id, self.chance.choice(["succeeded", "failed"]))
        time.sleep(KEY_SECONDS)
        again = [id for id, outcome in self.outcomes.items() if outcome == "unknown"][::2]
        self._finish(self.cluster.client.start("refund_batch", again), again)
        time.sleep(KEY_SECONDS)
        self._finish(self.cluster.client.start("reconcile", {"ask": True}), None)

    def _finish(self, run: Run, submitted: list[str] | None) -> Any:
        self._tend(run, until_paid=float("inf"))
        output = run.result(0)
        self.witness.ended(run.id, output)
        if submitted is not None and [item["order_id"] for item in output["items"]] != submitted:
            self.problems.append("the output does not list every order once, in input order")
        paid, ledger = self.cluster.payments.paid, self.cluster.shop.ledger()
        for item in output["items"]:
            id, outcome = item["order_id"], item["outcome"]
            order, self.outcomes[id] = self.orders[id], outcome
            if outcome not in (("refunded", "failed", "unknown", "pending") if order.is_due else ("denied",)):
                self.problems.append(f"{id} ended as {outcome}: {item['reason']}")
            if (outcome == "refunded") != (id in ledger) or (outcome in ("failed", "denied") and id in paid):
                self.problems.append(f"{id} is {outcome}; paid {paid.get(id)}; in the ledger {ledger.get(id)}")
            if submitted and order.is_due and self.approvals[run.id, id] != order.approvals_needed:
                self.problems.append(f"{id} had {self.approvals[run.id, id]} approvals for {order.approvals_needed}")
        return output

    def _tend(self, run: Run, until_paid: float) -> None:
        paid_before, next_look = len(self.cluster.payments.paid), 0.0
        while len(self.cluster.payments.paid) < max(until_paid, paid_before + 1):
            if time.monotonic() > self._deadline:
                sys.exit(f"FAILED: out of time, with {len(self.cluster.payments.paid)} orders paid")
            for worker in self._workers:
                if worker.poll() is not None:
                    sys.exit(f"FAILED: a worker exited by itself:\n{self.cluster.log(worker)[-2000:]}")
            if time.monotonic() > next_look:
                self.witness.start_small_runs()
                if not self._review(run):
                    return
                next_look = time.monotonic() + 0.5
            time.sleep(0.02)

    def _review(self, run: Run) -> bool:
        """Answers what is open. False once the run has ended or stuck."""
        info = run.info()
        for request in info.requests:
            order_id = request.payload["order_id"]
            if "paid" in request.response_schema["properties"]:
                paid = order_id in self.cluster.payments.paid
                self.cluster.client.answer(request.id, {"paid": paid}, by="bookkeeper")
                self.findings[paid] += 1
                self.witness.answers[request.id, "bookkeeper"] += 1
                continue
            if order_id in self.cluster.payments.calls and order_id not in self.outcomes:
                self.problems.append(f"{order_id} was posted while its review was open")
            approve = not self.orders[order_id].refused
            try:
                self.cluster.client.answer(request.id, {"approve": approve}, by=f"reviewer {request.roles}")
                self.witness.answers[request.id, f"reviewer {request.roles}"] += 1
            except ConflictError:
                if approve:
                    raise  # only a refusal withdraws a request
            self.approvals[run.id, order_id] += approve
        return info.status in ("running", "waiting")

    def _kill(self, victim: str) -> None:
        self.kills[victim] += 1
        print(f"{len(self.cluster.payments.paid):6} paid: SIGKILL to {victim}", flush=True)
        doomed = {"worker": [self.chance.choice(self._workers)], "everything": self._workers[:]}.get(victim, [])
        for worker in doomed:
            self.cluster.kill(worker)
            self._workers.remove(worker)
        if victim in ("postgres", "everything"):
            self.witness.kill_archive(self.chance)
        if victim in ("redis", "everything"):
            self.cluster.kill(self.cluster.server)
            time.sleep(self.chance.random())
            self.cluster.start_redis()
        self._workers += [self.cluster.worker(slots=SLOTS, ready=False) for _ in doomed]

    def audit(self) -> None:
        paid, calls, ledger = self.cluster.payments.paid, self.cluster.payments.calls, self.cluster.shop.ledger()
        for id, order in self.orders.items():
            outcome, key = self.outcomes.get(id), f"refund-{id}"
            payment = {key: order.cents} if outcome == "refunded" else None
            if outcome not in ("refunded", "failed", "denied") or not paid.get(id) == ledger.get(id) == payment:
                self.problems.append(f"{id} ended as {outcome}; paid {paid.get(id)}; in the ledger {ledger.get(id)}")
            if set(calls.get(id, ())) != ({key} if order.is_due else set()):
                self.problems.append(f"{id} was posted under {calls.get(id)}")
        if unsettled := self.cluster.shop.unsettled():
            self.problems.append(f"{len(unsettled)} payments are left to reconcile")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {
        "orders": 5000,
        "kills": 30,
        "seed": 0,
        "minutes": 20,
        "in-flight": 10,
        "replicas": 1,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--postgresql", action="store_true", help="for the shop, in place of SQLite")
    mode.add_argument("--failover", action="store_true", help="kill the primary of three servers")
    mode.add_argument("--together", action="store_true", help="the same with every feature on, after an upgrade")
    options = parser.parse_args()
    if not 1 <= options.kills <= options.orders / 50:
        parser.error("--kills must be at least 1, with 50 orders or more for each")
    chance = random.Random(options.seed)
    if options.failover or options.together:
        return report(
            *(soak_together if options.together else soak_failover)(
                options.orders,
                options.kills,
                chance,
                options.minutes * 60,
                replicas=options.replicas,
                in_flight=options.in_flight,
            )
        )
    orders = make_orders(options.orders, chance)
    with (
        postgres_server("shop", "secret", "shop") if options.postgresql else nullcontext() as port,
        Postgres() as archive,
        deployment(
            FAILURE_RATE,
            port,
            lease_seconds=LEASE_SECONDS,
            archive_url=archive.url(),
            retention_seconds=RETENTION_SECONDS,
            in_flight=options.in_flight,
        ) as cluster,
    ):
        for age in {order.age for order in orders.values()}:
            cluster.shop.add({id: order.cents for id, order in orders.items() if order.age == age}, age)
        payments = cluster.payments
        payments.faults, payments.key_seconds = FAULTS, KEY_SECONDS
        payments.seconds = min(WORKERS * SLOTS * options.in_flight / POSTS_A_SECOND, 2)
        payments.script.update({id: list(chance.choice(LASTING_FAULTS)) for id in orders if chance.random() < 0.03})
        # Less than the service's, as the flows' own margin is made for hours.
        cluster.env |= {"PAYMENTS_KEY_HOURS": str(0.75 * KEY_SECONDS / 3600), "PAYMENTS_MAX_ATTEMPTS": str(ATTEMPTS)}
        witness = Witness(cluster, archive)
        soak = Soak(cluster, orders, chance, options.minutes * 60, witness)
        began = time.monotonic()
        output = soak.run(options.kills)
        soak.settle()
        seconds = time.monotonic() - began
        soak.audit()
        soak.problems += witness.compare(soak.outcomes)
        posts = sum(map(len, payments.calls.values()))
        figures = {
            "orders": f"{len(output['items'])} of {len(orders)}: {output['totals']}",
            "once settled": dict(Counter(soak.outcomes.values())),
            "kills": f"{soak.kills.total()}: {dict(soak.kills)}",
            "approvals": soak.approvals.total(),
            "asked whether paid": f"{soak.findings.total()}, of which {soak.findings[True]} were",
            "posts": f"{posts}, of which {payments.failures} were failed on purpose",
            "most posts at once": payments.most_at_once,
            "orders paid": len(payments.paid),
            "ledger rows": len(cluster.shop.ledger()),
            "paid twice": sum(len(keys) > 1 for keys in payments.paid.values()),
            "archive": witness.counts(),
            "seconds": round(seconds),
        }
    return report(figures, soak.problems)


def report(figures: dict[str, Any], problems: list[str]) -> int:
    print(*(f"{name:22}{figure}" for name, figure in figures.items()), sep="\n")
    print(*(f"FAILED: {problem}" for problem in problems[:20]) if problems else ["PASSED"], sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
