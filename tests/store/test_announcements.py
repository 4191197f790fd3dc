"""What is announced, and what is stuck, follows the workers that are alive."""

import sys
import types

import pytest

from orchestrator import ConflictError, NotFoundError
from orchestrator.store import queries
from orchestrator.testing import Harness
from tests.faults import rig
from tests.support.cluster import KEYS

SOURCE = """
from orchestrator import START, Context, RequestInput, Workflow

def ask(): return RequestInput(message="Pay?")
def pay(): return "paid"

async def desk(ctx: Context):
    await ctx.run_node(ask)
    return await ctx.run_node(pay)

payout = Workflow(name="payout", edges=[(START, desk)])
"""
EXTRA = 'extra = Workflow(name="extra", edges=[(START, pay)])\n'
TWIN = 'twin = Workflow(name="payout", edges=[(START, pay)])\n'


@pytest.fixture
def code(monkeypatch):
    def make(source):
        module = types.ModuleType("announced_flows")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(source, vars(module))
        return module

    return make


@pytest.fixture
def h(code):
    with Harness(code(SOURCE)) as harness:
        yield harness


def live_on(seconds, *workers):
    """Only these workers keep their leases."""
    for _ in range(0, seconds, 2):
        workers[0].move_clock(2)
        for worker in workers:
            worker._upkeep._next_census = 0
            worker.beat()
        workers[0].sweep()
        workers[0].beat()


def test_a_dead_workers_duplicate_name_blocks_no_start(h, code):
    good = rig.worker(h)
    good.sweep()
    rig.another_worker(h, "bad", [code(SOURCE + TWIN)])
    with pytest.raises(ConflictError, match="payout"):
        h.start("payout")
    live_on(16, good)
    assert h.start("payout").wait().status == "waiting" and "problem" not in queries.flows(h._store)["payout"]


def test_a_duplicate_name_blocks_no_start_while_no_worker_lives(h, code):
    rig.worker(h)
    rig.another_worker(h, "bad", [code(SOURCE + TWIN)])
    h._store.redis.hincrby(KEYS.config, "skew", 60_000)
    assert h.start("payout").info().status == "running"


def test_a_flow_is_withdrawn_once_no_worker_has_had_it_for_a_while(h, code):
    staying = rig.worker(h)
    other = rig.another_worker(h, "other", [code(SOURCE + EXTRA)])
    live_on(60, staying, other)
    live_on(24, staying)
    assert "extra" in queries.flows(h._store), "a restart must not make starts fail"
    live_on(24, staying)
    with pytest.raises(NotFoundError, match="No worker has a flow named 'extra'"):
        h.start("extra")
    assert list(queries.flows(h._store)) == ["payout"] and not h._store.redis.exists(KEYS.absent)
    other.beat()  # It was only frozen.
    assert list(queries.flows(h._store)) == ["extra", "payout"]


def stuck_under(h, module):
    run = h.start("payout")
    (request,) = run.wait().requests
    h.deploy(module)
    h.answer(request, "yes")
    assert run.wait().status == "stuck"
    return run


def retries(h, run):
    return [entry for entry in h._deployment_.views.audit(run.id).items if entry.action == "retry"]


def test_a_run_that_stuck_for_missing_code_goes_on_when_it_arrives(h, code):
    without = SOURCE.replace('name="payout"', 'name="renamed"').replace("payout =", "renamed =")
    run = stuck_under(h, code(without))
    h.deploy()
    h.skip(60)
    assert (run.info().status, retries(h, run)) == ("stuck", [])
    h.deploy(code(without + EXTRA))
    h.skip(60)
    assert (run.info().status, len(retries(h, run))) == ("stuck", 1)
    h.deploy(code(SOURCE))
    h.skip(1)
    assert (run.info().output, len(h.calls("pay"))) == ("paid", 1)
    assert retries(h, run)[0].reason == "A worker with other code has arrived."
    run.retry()  # As a deploy script that was written for the first release does.
    with pytest.raises(ConflictError, match="completed"):
        run.retry()


def test_a_run_whose_history_disagreed_waits_for_a_person(h, code):
    run = stuck_under(h, code(SOURCE.replace("run_node(ask)", "run_node(ask, 1)")))
    h.deploy(code(SOURCE + EXTRA))
    h.skip(60)
    assert run.info().status == "stuck"
    run.retry()
    assert run.result() == "paid"
