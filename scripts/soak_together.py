"""The soak test's `--together`: the rounds of `--failover` with every feature on, after an upgrade under load.

The first round begins on the release's workers, and ours join. The second retires the old ones. Those know neither
sentinels nor replicas, so the failovers come after that, each with the death of a worker or of the archive.
"""

import json
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import psutil

from orchestrator import Client
from scripts.orders import Order
from scripts.soak_failover import FAULTS, SLOTS, WORKERS, FailoverSoak, replicated, rounds
from tests.faults.rig import LASTING
from tests.refunds.shops import FLOWS, start_workers
from tests.servers import rig, shipping_flows
from tests.support.cluster import KEYS, until
from tests.support.postgres import Postgres
from tests.support.release import release_bin

RETENTION_SECONDS, SHIPMENTS_A_ROUND, CUSTOMERS = 3600, 30, 15
# For each fate of a shipment, the statuses in which it may end. One that is abandoned may be through already.
FATES = {
    "shipped": {"completed"},
    "paused": {"completed"},
    "refused": {"failed"},
    "lost": {"failed"},
    "cancelled": {"cancelled"},
    "abandoned": {"cancelled", "completed"},
}
UNDOS = {"reserve": "release", "charge": "repay"}
# What stays when all runs have expired into the archive, and the workers have stopped.
KEPT = LASTING - {KEYS.audit_by_run, KEYS.audit_more_by_run, KEYS.workers, KEYS.leases}


class Body(NamedTuple):
    what: str
    order_id: str | None
    key: str
    began: float
    ended: float  # The same as `began`, if it was killed.


class TogetherSoak(FailoverSoak):
    def __init__(self, *arguments: Any, archive: Postgres) -> None:
        super().__init__(*arguments)
        self.archive = archive
        self.shipments: dict[str, dict[str, Any]] = {}
        self.approved_at: dict[str, float] = {}
        self.statuses: dict[str, str] = {}

    def _start_workers(self) -> list[Any]:
        env = {
            "PYTHONPATH": "",
            "ORCHESTRATOR_FLOWS": "flows.refund,flows.refund_batch",
            "ORCHESTRATOR_REDIS_URL": f"redis://127.0.0.1:{self.servers.primary().link.port}/0",
        }
        command = [release_bin() / "orchestrator", "worker", "--concurrency", str(SLOTS), "--name"]
        self._released = [self.cluster.spawn(f"old{n}", [*command, f"old{n}"], **env) for n in range(2)]
        for worker in self._released:
            self.cluster.await_ready(worker)
        return self._released[:]

    def round(self, number: int, orders: dict[str, Order]) -> None:
        with ThreadPoolExecutor(SHIPMENTS_A_ROUND) as people:
            jobs = [people.submit(self._ship, f"P-{number}-{n}") for n in range(SHIPMENTS_A_ROUND * bool(number))]
            super().round(number, orders)
            for job in jobs:
                job.result()

    def _disturb(self, number: int, orders: dict[str, Order]) -> None:
        cluster = self.cluster
        if number == 0:
            print(f"{len(cluster.payments.paid):6} paid: our workers join the release's", flush=True)
            self._workers += start_workers(cluster, WORKERS, slots=SLOTS)
            self._flower = rig.Flower(cluster)
            cluster.client.set_schedule("beat", "notice", every=2, overlap="allow")
        elif number == 1:
            time.sleep(5)
            print(f"{len(cluster.payments.paid):6} paid: SIGTERM and SIGKILL to the release's workers", flush=True)
            self._stop(self._released[0])
            self._kill(self._released[1])
        elif number % 2:
            self.archive.kill()
            self.kills["the archive"] += 1
            self._fail_over(FAULTS[(number - 2) % len(FAULTS)], orders)
            self.archive.start()
        else:
            self._kill(self.chance.choice(self._workers))
            self._workers.append(cluster.worker(slots=SLOTS, ready=False))
            self._fail_over(FAULTS[(number - 2) % len(FAULTS)], orders)

    def _kill(self, worker: Any) -> None:
        self._workers.remove(worker)
        self.cluster.kill(worker)
        self.kills["a worker"] += 1

    def _stop(self, worker: Any) -> None:
        self._workers.remove(worker)
        children = psutil.Process(worker.pid).children(recursive=True)
        worker.terminate()
        worker.wait(120)
        if left := psutil.wait_procs(children, 10)[1]:
            self.problems.append(f"{worker.name} left processes behind: {left}")

    def _ship(self, id: str) -> None:
        client, chance, by = self.cluster.client, self.chance, next(self._people)
        fate, priority = chance.choice(list(FATES)), chance.choice(["high", "normal", "low"])
        order = {"id": id, "customer": f"c{chance.randrange(CUSTOMERS)}", "fate": fate, "grams": chance.randrange(999)}
        self.shipments[id] = order
        time.sleep(chance.uniform(0, 4))
        self._change(id, "start", by, lambda: client.start("shipment", order, id, by=by, priority=priority))
        run = self._insist(lambda: client.run(id))
        time.sleep(chance.uniform(0, 2))
        self._change(None, "signal", by, lambda: client.signal("packed", order["grams"], key=id, id=id, by=by))
        if fate == "paused":
            self._change(id, "pause", by, lambda: run.pause(by=by))
            time.sleep(chance.uniform(0, 3))
            if (id, "pause", by) in self.acknowledged:  # It is refused beside the release's workers.
                self._change(id, "resume", by, lambda: run.resume(by=by))
        patience = time.monotonic() + chance.uniform(0, 6) if fate == "abandoned" else float("inf")
        while (info := self._insist(run.info)).status in ("running", "waiting"):
            if time.monotonic() > patience or (info.requests and fate == "cancelled"):
                self._change(id, "cancel", by, lambda: run.cancel(by=by, undo=True))
                break
            for request in info.requests:
                if fate != "refused":
                    self.approved_at.setdefault(id, time.time())
                self._change(id, "answer", by, lambda request=request: client.answer(request.id, fate != "refused", by))
            time.sleep(chance.uniform(0.3, 1))

    def audit(self) -> None:
        """Every run expires first, so that all is read from the archive."""
        self._wind_down()
        super().audit()
        client = self.cluster.client
        self.problems += [f"the audit chain: {problem}" for problem in client.verify_audit().problems]
        if (archived := {run.id: run.status for run in client.runs()}) != self.statuses:
            self.problems.append(f"the archive differs in {list(archived.items() ^ self.statuses.items())[:5]}")
        bodies = self._bodies()
        self._audit_shipments(bodies)
        self._audit_limits(bodies)
        notices = [run.id for run in client.runs(flow="notice") if run.status == "completed"]
        self.beats = sum(id.startswith("beat@") for id in notices)
        shipped = sum(self.statuses.get(id) == "completed" for id in self.shipments)
        abandoned = sum(order["fate"] == "abandoned" for order in self.shipments.values())
        notified = len({body.key for body in bodies if body.what == "notify"})
        if not self.beats or notified != len(notices) or not 0 <= len(notices) - self.beats - shipped <= abandoned:
            self.problems.append(
                f"{notified} notices in {len(notices)} runs, for {self.beats} beats and {shipped} sent"
            )

    def _wind_down(self) -> None:
        cluster, client = self.cluster, self.cluster.client
        redis = cluster.redis = self.servers.primary().redis
        self._flower.assert_watches("orchestrator")
        cluster.kill(self._flower.process)
        client.delete_schedule("beat")
        self._await(lambda: not redis.exists(f"{KEYS.runs}running:", f"{KEYS.runs}waiting:"))
        self.statuses = {run.id: run.status for run in client.runs()}
        self._expect_none("permits", lambda: [one for one in client.limits() if one.running or one.waiting])
        self._await(lambda: not redis.exists(KEYS.unarchived))
        cluster.skip(RETENTION_SECONDS + 60)
        of_workers = (KEYS.leases, KEYS.workers, KEYS.last_write)

        def keys() -> list[str]:
            return [key for key in redis.keys("orchestrator*") if key not in KEPT and redis.ttl(key) == -1]

        self._expect_none("keys of runs", lambda: [key for key in keys() if not key.startswith(of_workers)])
        for worker in self._workers[:]:
            self._stop(worker)
        self._expect_none("keys of workers", lambda: [key for key in keys() if key.startswith(of_workers)], 1)

    def _expect_none(self, what: str, find: Any, seconds: float = 45) -> None:
        try:
            until(lambda: not find(), seconds)
        except AssertionError:
            self.problems.append(f"{what} are left over: {find()[:10]}")

    def _bodies(self) -> list[Body]:
        rows = sorted((json.loads(line) for line in self.cluster.hits(shipping_flows.__name__)), key=len)
        latest = {tuple(row[:4]): Body(*row[:4], row[-1]) for row in rows if row[0] != "tried"}
        return sorted(latest.values(), key=lambda body: body.began)

    def _audit_shipments(self, bodies: list[Body]) -> None:
        spans = defaultdict(list)
        for id, order in self.shipments.items():
            own, status = [body for body in bodies if body.order_id == id], self.statuses.get(id)
            did = list(dict.fromkeys((body.what, body.key) for body in own))  # A rerun has the same key.
            steps = [what for what, _ in did if what in UNDOS]
            undos = [what for what, _ in did if what not in UNDOS]
            if status == "completed":
                right = (steps, undos) == (list(UNDOS), []) and self.cluster.client.run(id).result() == order["grams"]
            else:  # A step is recorded just before its body, so one more may be undone than is seen to begin.
                right = any(
                    undos == list(UNDOS.values())[:count][::-1] and steps == list(UNDOS)[: len(steps)]
                    for count in (len(steps), len(steps) + 1)
                )
                right &= all(a.ended <= b.began for a in own for b in own if a.what in UNDOS and b.what not in UNDOS)
            if not right or status not in FATES[order["fate"]]:
                self.problems.append(f"{id} was to be {order['fate']}, and is {status} after {own}")
            if any(body.what == "charge" and body.began < self.approved_at.get(id, float("inf")) for body in own):
                self.problems.append(f"{id} was charged without approval")
            if own:
                spans[order["customer"]].append((own[0].began, max(body.ended for body in own)))
        for customer, held in spans.items():
            if most_at_once(held) > 1:
                self.problems.append(f"two shipments had the lock of {customer}: {sorted(held)}")

    def _audit_limits(self, bodies: list[Body]) -> None:
        stock = [body for body in bodies if body.what in ("reserve", "release")]
        self.most = {
            "at once": most_at_once([(body.began, body.ended) for body in stock]),
            "a second": most_at_once([(body.began, body.began + 1) for body in bodies if body not in stock]),
        }
        for (what, most), limit in zip(self.most.items(), (shipping_flows.AT_ONCE, shipping_flows.RATE), strict=True):
            if most > limit:
                self.problems.append(f"{most} bodies ran {what}, under a limit of {limit}")

    def figures(self) -> dict[str, Any]:
        return super().figures() | {
            "shipments": dict(Counter(self.statuses.get(id) for id in self.shipments)),
            "scheduled runs": self.beats,
            "most under limits": self.most,
            "archived runs": len(self.statuses),
        }


def most_at_once(spans: list[tuple[float, float]]) -> int:
    return max((sum(began <= moment <= ended for began, ended in spans) for moment, _ in spans), default=0)


def soak_together(
    count: int, kills: int, chance: random.Random, seconds: float, **settings: int
) -> tuple[Any, list[str]]:
    """Gives the figures and the problems. `kills` counts the failovers."""
    flows = ",".join([*FLOWS, rig.FLOWS, shipping_flows.__name__])
    with (
        Postgres() as archive,
        replicated(archive_url=archive.url(), retention_seconds=RETENTION_SECONDS, task_events=1, **settings) as both,
    ):
        cluster, servers = both
        cluster.env |= {"ORCHESTRATOR_FLOWS": flows, "PAYMENTS_CONCURRENCY": "20"}
        cluster.payments.seconds = 0.2
        cluster.client.close()
        cluster.client = Client(cluster.url, archive_url=archive.url())
        return rounds(TogetherSoak(cluster, servers, chance, seconds, archive=archive), count, kills + 2)
