"""A cluster that runs drill_flows, and knows what they paid."""

import json

from orchestrator.store import queries
from tests.support.cluster import KEYS, Cluster, until

FLOWS = "tests.faults.drill_flows"
LEASE = 3
PATIENCE = 120


class Drill(Cluster):
    def __init__(self, lease_seconds=LEASE, **settings):
        super().__init__([FLOWS], **settings | ({"lease_seconds": lease_seconds} if lease_seconds else {}))

    def start_workers(self, count, **options):
        workers = [self.worker(ready=False, **options) for _ in range(count)]
        for worker in workers:
            self.await_ready(worker)
        return workers

    def count(self, label):
        return self.hits(FLOWS)[label]

    def forget_hits(self):
        (self.folder / FLOWS).unlink(missing_ok=True)

    def await_hit(self, label, times=1):
        until(lambda: self.count(label) >= times, PATIENCE, label)

    def open_gate(self, name):
        (self.folder / name).touch()

    def payments(self):
        """One (item, idempotency key) for each time that `pay` ran."""
        return [tuple(label.split()[1:]) for label in self.hits(FLOWS).elements() if label.startswith("pay ")]

    def await_payments(self, count):
        until(lambda: len(self.payments()) >= count, PATIENCE, f"{count} payments")

    def losses(self, *runs):
        return [entry for run in runs for entry in self.client._deployment_.views.whole_log(run.id, {"loss"})]

    def executions(self, run):
        fields = self.redis.hgetall(KEYS.run + queries.run_key(run.id))
        return [json.loads(text) for name, text in fields.items() if name.startswith(b"x")]

    def assert_paid(self, items, *runs):
        """Each item under one key of its own. `pay` ran again only for a lease that one of `runs` logs as lost.

        That holds on a machine so loaded that a healthy worker misses its lease, where a fixed number would not.
        """
        made, wanted = self.payments(), sorted(map(str, items))
        assert sorted(item for item, _ in set(made)) == wanted, "an item was missed, or paid under two keys"
        assert len({key for _, key in made}) == len(wanted), "two items share a key"
        assert len(made) - len(wanted) <= len(self.losses(*runs)), "a payment ran again for no reason"

    def start_batch(self, size):
        return self.client.start("batch", list(range(size)))

    def assert_batch_paid(self, run, size):
        assert run.result(PATIENCE) == list(range(1, size + 1))
        self.assert_paid(range(1, size + 1), run)

    def pause(self, flow="approval"):
        run = self.client.start(flow)
        (request,) = run.wait(PATIENCE).requests
        return run, request
