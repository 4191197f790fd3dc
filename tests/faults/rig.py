"""What the in-process fault tests need beyond the public kit: second workers, raw records and rollbacks."""

import collections
import json

from orchestrator.store import queries
from orchestrator.store.scripts import file_name
from orchestrator.store.upkeep import Upkeep
from orchestrator.testing import _code
from orchestrator.testing._worker import Worker
from orchestrator.worker.check import check_open_runs
from tests.store.checked import CheckedStore
from tests.support.cluster import KEYS

LASTING = {
    KEYS.config,
    KEYS.sequence,
    KEYS.audit,
    KEYS.audit_by_run,
    KEYS.audit_more,
    KEYS.audit_more_by_run,
    KEYS.stats,
    KEYS.flows,
    KEYS.workers,
    KEYS.leases,
    KEYS.upkeep,
    KEYS.sensitive,
    KEYS.label_names,
    KEYS.archive,
    KEYS.used,
    KEYS.limits,
}
"""The keys that belong to no run."""


def worker(h):
    return h._simulation_().worker


def another_worker(h, name="other", modules=None, store=None):
    catalog = _code.load(modules) if modules else h._catalog()
    return Worker(store or h._store, h._settings, h._watch.over(catalog), name)


def upkeep(h, name="test"):
    return Upkeep(h._store, name, h._settings)


def drain(worker):
    while worker.take_message():
        pass


def work_until(h, condition):
    while not condition():
        assert worker(h).take_message(), "there is no work left"


def during(h, name, action, moment="before"):
    """Do `action` once, when the node `name` has run and its commit is about to be written (or just was)."""
    acting = worker(h)

    def on_commit(lease, now):
        if lease.execution["name"] == name and now == moment:
            acting.on_commit = lambda *_: None
            action()

    acting.on_commit = on_commit


def executions(h, run):
    fields = h._store.redis.hgetall(KEYS.run + queries.run_key(run.id))
    return [json.loads(text) for name, text in fields.items() if name[0] == "x"]


def statuses(h, run, name):
    return collections.Counter(x["status"] for x in executions(h, run) if x["name"] == name)


def check(h):
    return {found.run_id: found.problem for found in check_open_runs(h._store, h._catalog(), h._settings)}


def snapshot(redis):
    return {key: redis.execute_command("DUMP", key, NEVER_DECODE=[]) for key in redis.scan_iter()}


def roll_back(redis, saved):
    """As a failover to a replica that lagged, or a restore from a backup."""
    with redis.pipeline() as pipe:
        pipe.flushdb()
        for key, value in saved.items():
            pipe.restore(key, 0, value)
        pipe.execute()


def assert_at_rest(h):
    """Nothing is owed, leased or timed."""
    redis = h._store.redis
    busy = (KEYS.sent, KEYS.backlog, KEYS.gate, KEYS.held, KEYS.timers, KEYS.reaping, KEYS.outbox, KEYS.requests)
    busy += (KEYS.line, KEYS.permits, KEYS.limit_waiters, KEYS.limit_groups, KEYS.limit_filed, KEYS.limit_blocking)
    assert [key for key in redis.scan_iter() if key.startswith(busy)] == []
    assert {size for name, size in redis.hgetall(KEYS.stats).items() if name.startswith("backlog")} <= {"0"}


def left_by_runs(h):
    passing = (KEYS.last_write, KEYS.receipts)
    return sorted(key for key in h._store.redis.scan_iter() if key not in LASTING and not key.startswith(passing))


class Forgetful(CheckedStore):
    """Sends a script twice whenever `loses_reply(name)`, as a caller does whose first reply was lost."""

    def __init__(self, url, loses_reply):
        super().__init__(url)
        self._loses_reply = loses_reply

    def call(self, command, *more):
        if self._loses_reply(file_name(type(command).__name__)):
            super().call(command, *more)
        return super().call(command, *more)
