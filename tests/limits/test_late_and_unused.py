"""Leases under a rate whose bodies begin late or never, as when replicas are away or an upgrade is under way."""

import datetime as dt
import time
import types

import pytest

from orchestrator import START, Limit, Undo, Workflow, node
from orchestrator.store.protocol import commands
from orchestrator.store.repeats import LostReplyError
from tests.faults import rig
from tests.limits.watching import assert_nothing_is_held, load
from tests.store.checked import CheckedStore
from tests.support.cluster import KEYS

began = []
DAY = 86400


def cents_of(cents: int):
    return cents


daily = Limit("daily", rate=100, per=dt.timedelta(days=1), cost=cents_of)


def pay(node_input: int):
    began.append(node_input)


def repay(node_input: Undo): ...


paying = Workflow(name="paying", edges=[(START, node(pay, limits=[daily]))])
undoable = Workflow(name="undoable", edges=[(START, node(pay, name="step", limits=[daily], undo=repay))])


def worker_with(h, after_lease):
    """`after_lease` is called once, when Redis has leased a limited node to the worker and the reply is on its way."""
    due = [after_lease]

    class Hooked(CheckedStore):
        def call(self, command, *more):
            reply, strings = super().call(command, *more)
            if isinstance(command, commands.Holding) and any(
                "needs" in one["execution"] for one in reply.get("leases", ())
            ):
                while due:
                    due.pop()()
            return reply, strings

    return rig.another_worker(h, store=Hooked(h._store.url))


def test_a_lease_whose_reply_was_lost_costs_nothing(h):
    def lose():
        raise LostReplyError("The replicas did not confirm it.")

    h.start(paying, 100)
    rig.drain(worker_with(h, lose))
    assert began == [100]


def test_a_step_that_waits_for_the_end_of_an_upgrade_costs_nothing(h):
    h.start(undoable, 100)
    h._store.redis.hset(KEYS.config, "mixed", 1)
    rig.drain(rig.worker(h))
    assert began == []
    h.skip(5)
    assert began == [100]


@pytest.mark.parametrize(("other", "at_once"), [(30, [30, 70]), (31, [31])])
def test_a_body_that_is_late_counts_from_when_it_begins(h, monkeypatch, other, at_once):
    def let_a_window_pass():
        h._store.redis.hincrby(KEYS.config, "skew", (DAY + 1) * 1000)
        later = types.SimpleNamespace(monotonic=lambda: time.monotonic() + DAY + 1)
        h.start(paying, other)
        rig.drain(rig.worker(h))
        monkeypatch.setattr("orchestrator.store.work.time", later)

    h.start(paying, 70)
    rig.drain(worker_with(h, let_a_window_pass))
    monkeypatch.undo()
    assert began == at_once and load(h, "daily") == (0, 2 - len(at_once))
    h.skip(DAY + 1)
    assert began == [other, 70]
    assert_nothing_is_held(h)
