"""The soak test's `--failover`: three servers and three sentinels, and a primary that is cut off and killed.

Each round has a batch, and single refunds that people start, answer and cancel while the fault happens. They repeat
only what was not acknowledged. In the end, all that was must be in the audit log.
"""

import contextlib
import itertools
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from orchestrator import ConflictError, NotFoundError, Request, Run, UnavailableError
from scripts.orders import Order, make_orders
from tests.refunds.shops import deployment, start_workers
from tests.support.cluster import until
from tests.support.servers import Replicated, use

WORKERS, SLOTS, LEASE_SECONDS, FAILURE_RATE = 2, 2, 5, 0.05
SINGLE_SHARE, DOWN_AFTER_MS = 0.2, 5000
FAULTS = ("both replicas cut off", "one replica cut off", "cut off until replaced", "no warning")


class FailoverSoak:
    def __init__(self, cluster: Any, servers: Replicated, chance: random.Random, seconds: float) -> None:
        self.cluster, self.servers, self.chance = cluster, servers, chance
        self.orders: dict[str, Order] = {}
        self.kills: Counter[str] = Counter()
        self.problems: list[str] = []
        self.acknowledged: list[tuple[str | None, str, str]] = []  # The run, the action and who did it.
        self.unacknowledged: list[str] = []
        self.approvers: dict[str, list[tuple[str, str]]] = {}  # For each order, the runs and names that tried.
        self.to_cancel: set[str] = set()
        self.outcomes: dict[str, str] = {}
        self.pauses: list[float] = []
        self._people = map("person {}".format, itertools.count())
        self._deadline = time.monotonic() + seconds
        self._workers = self._start_workers()

    def _start_workers(self) -> list[Any]:
        return start_workers(self.cluster, WORKERS, slots=SLOTS)

    def round(self, number: int, orders: dict[str, Order]) -> None:
        ids, chance, paid = list(orders), self.chance, self.cluster.payments.paid
        singles, batch = ids[: int(SINGLE_SHARE * len(ids))], ids[int(SINGLE_SHARE * len(ids)) :]
        orders |= {id: Order(chance.randrange(5000, 500_001), 1, 1, chance.random() < 0.2) for id in singles}
        self.to_cancel.update(singles[::3])
        self.orders |= orders
        for age in {order.age for order in orders.values()}:
            self.cluster.shop.add({id: order.cents for id, order in orders.items() if order.age == age}, age)
        with ThreadPoolExecutor(len(singles) + 1) as people:
            jobs = [people.submit(self._see_through, "refund_batch", batch, f"batch-{number}", 0)]
            self._await(lambda: jobs[0].done() or any(id in paid for id in batch))
            jobs += [people.submit(self._see_through, "refund", id, id, chance.uniform(0, 5)) for id in singles]
            time.sleep(chance.uniform(1, 3))
            self._disturb(number, orders)
            for job in jobs:
                job.result()
        self.servers.await_whole()

    def _disturb(self, number: int, orders: dict[str, Order]) -> None:
        self._fail_over(FAULTS[number % len(FAULTS)], orders)

    def _await(self, condition: Callable[[], object]) -> None:
        until(condition, self._deadline - time.monotonic(), "the round")

    def _fail_over(self, fault: str, orders: dict[str, Order]) -> None:
        servers, paid, old = self.servers, self.cluster.payments.paid, self.servers.primary()
        replicas = [server.link.port for server in servers.servers if server is not old]
        if fault == "cut off until replaced":
            servers.isolate(old)
            servers.await_successor(old)
        elif fault != "no warning":
            old.link.cut = set(self.chance.sample(replicas, 2 if fault.startswith("both") else 1))
        time.sleep(self.chance.uniform(0.5, 2) * bool(old.link.cut))
        old.kill()
        killed, before = time.monotonic(), len(paid)
        self.kills[fault] += 1
        due = sum(order.is_due and id not in paid and id not in self.to_cancel for id, order in orders.items())
        print(f"{before:6} paid, {due:4} of the round to go: SIGKILL to the primary, {fault}", flush=True)
        servers.await_successor(old)
        old.link.mend()
        old.start()  # It takes itself for the primary until a sentinel tells it otherwise.
        if due:
            before = len(paid)
            with contextlib.suppress(AssertionError):  # If they were lost, the audit says so.
                until(lambda: len(paid) > before, 60)
                self.pauses.append(time.monotonic() - killed)

    def _insist(self, action: Callable[[], Any], what: str | None = None) -> Any:
        while time.monotonic() < self._deadline:
            if any(worker.poll() is not None for worker in self._workers):
                raise SystemExit("FAILED: a worker exited by itself. KEEP=1 keeps its log.")
            try:
                return action()
            except UnavailableError:
                self.unacknowledged += [what] if what else []
                time.sleep(0.5)
        raise SystemExit(f"FAILED: out of time, with {len(self.cluster.payments.paid)} orders paid")

    def _change(self, run_id: str | None, action: str, by: str, change: Callable[[], Any]) -> None:
        with contextlib.suppress(ConflictError):  # A refusal withdraws the order's other request.
            self._insist(change, action)
            self.acknowledged.append((run_id, action, by))

    def _see_through(self, flow: str, input: Any, run_id: str, delay: float) -> None:
        time.sleep(delay)
        client, by = self.cluster.client, next(self._people)
        self._change(run_id, "start", by, lambda: client.start(flow, input, run_id, by=by))
        try:
            run = self._insist(lambda: client.run(run_id))
            while True:
                posted = set(self.cluster.payments.calls)
                info = self._insist(run.info)
                if info.status not in ("running", "waiting"):
                    break
                time.sleep(self.chance.uniform(0.3, 1.5))
                for request in info.requests:
                    self._decide(run, request, posted)
        except NotFoundError as error:
            self.problems.append(f"{run_id} was acknowledged, and then: {error}")

    def _decide(self, run: Run, request: Request, posted: set[str]) -> None:
        id, by = request.payload["order_id"], next(self._people)
        if id in posted:
            self.problems.append(f"{id} was posted while its review was open")
        if id in self.to_cancel:
            self._change(run.id, "cancel", by, lambda: run.cancel(by=by))
            return
        approve = not self.orders[id].refused
        if approve:
            self.approvers.setdefault(id, []).append((run.id, by))
        with contextlib.suppress(NotFoundError):  # It was read before it had reached a replica.
            self._change(run.id, "answer", by, lambda: self.cluster.client.answer(request.id, {"approve": approve}, by))

    def audit(self) -> None:
        client, payments, ledger = self.cluster.client, self.cluster.payments, self.cluster.shop.ledger()
        kept = Counter((entry.run_id, entry.action, entry.by) for entry in client.audit())
        self.problems += [
            f"{done} is in the audit log {kept[done]} times" for done in self.acknowledged if kept[done] != 1
        ]
        for run_id in {run.id for flow in ("refund", "refund_batch") for run in client.runs(flow=flow)}:
            info = client.run(run_id).wait(120)
            if info.status != ("cancelled" if run_id in self.to_cancel else "completed"):
                self.problems.append(f"{run_id} is {info.status}")
            elif info.status == "cancelled":
                self.outcomes[run_id] = "cancelled"
            else:
                output = client.run(run_id).result(0)
                self.outcomes |= {item["order_id"]: item["outcome"] for item in output.get("items", [output])}
        for id, order in self.orders.items():
            due, key = order.is_due and id not in self.to_cancel, f"refund-{id}"
            payment = {key: order.cents} if due else None
            if self.outcomes.get(id) != ("refunded" if due else "cancelled" if id in self.to_cancel else "denied"):
                self.problems.append(f"{id} ended as {self.outcomes.get(id)}")
            if not payments.paid.get(id) == ledger.get(id) == payment or set(payments.calls.get(id, ())) - {key}:
                self.problems.append(f"{id} was due {payment}; paid {payments.paid.get(id)}; ledger {ledger.get(id)}")
            approvals = sum(kept[run_id, "answer", by] for run_id, by in self.approvers.get(id, ()))
            if id in payments.calls and approvals != order.approvals_needed:
                self.problems.append(f"{id} was posted with {approvals} approvals of {order.approvals_needed}")

    def figures(self) -> dict[str, Any]:
        payments, pauses = self.cluster.payments, sorted(self.pauses) or [float("nan")]
        return {
            "orders": f"{len(self.outcomes)} of {len(self.orders)}: {dict(Counter(self.outcomes.values()))}",
            "kills": f"{self.kills.total()}: {dict(self.kills)}",
            "acknowledged": dict(Counter(action for _, action, _ in self.acknowledged)),
            "refused, and repeated": dict(Counter(self.unacknowledged)),
            "kill to next payment": f"median {pauses[len(pauses) // 2]:.1f} s, longest {pauses[-1]:.1f} s",
            "posts": f"{sum(map(len, payments.calls.values()))}, of which {payments.failures} were failed on purpose",
            "orders paid": len(payments.paid),
            "ledger rows": len(self.cluster.shop.ledger()),
            "paid twice": sum(len(keys) > 1 for keys in payments.paid.values()),
        }


@contextlib.contextmanager
def replicated(**settings: Any) -> Iterator[tuple[Any, Replicated]]:
    with (
        deployment(FAILURE_RATE, lease_seconds=LEASE_SECONDS, **settings) as cluster,
        Replicated(
            cluster, "appendonly yes", "appendfsync always", sentinels=3, down_after_ms=DOWN_AFTER_MS
        ) as servers,
    ):
        cluster.kill(cluster.server)
        use(cluster, servers.url)
        yield cluster, servers


def rounds(soak: FailoverSoak, count: int, parts: int) -> tuple[Any, list[str]]:
    """Spreads `count` orders over `parts` rounds. Gives the figures and the problems."""
    orders, began = list(make_orders(count, soak.chance).items()), time.monotonic()
    for number in range(parts):
        soak.round(number, dict(orders[number * count // parts : (number + 1) * count // parts]))
    soak.audit()
    return soak.figures() | {"problems": len(soak.problems), "seconds": round(time.monotonic() - began)}, soak.problems


def soak_failover(
    count: int, kills: int, chance: random.Random, seconds: float, **settings: int
) -> tuple[Any, list[str]]:
    with replicated(**settings) as (cluster, servers):
        return rounds(FailoverSoak(cluster, servers, chance, seconds), count, kills)
