"""The election, the census, and a sweep whose items fail alone."""

import asyncio
import json

import pytest

from orchestrator import START, Context, RequestInput, Workflow
from orchestrator.store import queries
from orchestrator.store.upkeep import Upkeep
from orchestrator.testing import Harness
from tests.faults import rig
from tests.support.cluster import KEYS

ABOUT = {"name": "w", "queues": ["orchestrator"], "slots": 3, "flows": [], "ready": True, "code": "one"}


async def nap(ctx: Context):
    await ctx.sleep(50)
    return "woke"


def ask():
    return RequestInput(message="Pay?", timeout=50, default="no")


async def many_naps(ctx: Context):
    await asyncio.gather(*(ctx.sleep(1000) for _ in range(800)))


sleeper = Workflow(name="sleeper", edges=[(START, nap)])
asker = Workflow(name="asker", edges=[(START, ask)])
wide = Workflow(name="wide", edges=[(START, many_naps)])


@pytest.fixture
def h():
    with Harness(__name__, retention_seconds=5000) as harness:
        yield harness


def beat(h, name, **about):
    return rig.upkeep(h, name).heartbeat(ABOUT | about, False, None, ())


def skew(h, seconds):
    h._store.redis.hincrby(KEYS.config, "skew", seconds * 1000)


def config(h):
    return h._store.redis.hgetall(KEYS.config)


def damage(h, run, field):
    """Gives the way to mend it."""
    key = KEYS.run + queries.run_key(run.id)
    before = h._store.redis.hget(key, field)
    h._store.redis.hset(key, field, "{not json")
    return lambda: h._store.redis.hset(key, field, before)


def test_one_worker_is_elected_until_it_falls_silent_or_leaves(h):
    def elected(name):
        h._store.redis.hset(KEYS.upkeep, "expiry", queries.now_ms(h._store) + 1000)
        return beat(h, name)["elected"]

    assert beat(h, "a")["elected"] and not elected("b") and elected("a")
    skew(h, 2)
    assert beat(h, "b")["elected"] and not elected("a")
    rig.upkeep(h, "b").retire([])
    assert elected("a")


def test_a_heartbeat_makes_the_same_calls_however_many_workers_there_are(h):
    def calls():
        beat(h, "a")
        before = h._store.redis.info("commandstats")
        beat(h, "a")
        return h._store.redis.info("commandstats")["cmdstat_hget"]["calls"] - before["cmdstat_hget"]["calls"]

    few = calls()
    for number in range(50):
        beat(h, f"w{number}")
    assert calls() == few


def test_the_census_follows_the_live_workers(h):
    sweeper = rig.upkeep(h, "a")
    beat(h, "a"), beat(h, "b", webhook=True, code="two")
    assert config(h)["webhook"]
    old = {name: value for name, value in ABOUT.items() if name != "code"}
    h._store.redis.hset(KEYS.workers, "old", json.dumps(old))
    h._store.redis.zadd(KEYS.leases, {"old": queries.now_ms(h._store) + 10_000})
    sweeper.sweep()
    assert config(h)["mixed"] and config(h)["slots orchestrator"] == "9"
    assert h._store.redis.hget(KEYS.upkeep, "code orchestrator") == "old one two"
    skew(h, 11)
    beat(h, "a")
    sweeper.sweep()
    assert not config(h).keys() & {"mixed", "webhook"} and config(h)["slots orchestrator"] == "3"


def test_the_shortest_retention_holds_whoever_sweeps(h):
    h.start(sleeper).result()
    skew(h, 100)
    Upkeep(h._store, "brief", h._settings.model_copy(update={"retention_seconds": 50})).heartbeat(
        ABOUT, False, None, ()
    )
    rig.worker(h).sweep(), rig.worker(h).sweep()
    assert not h._store.redis.exists(KEYS.ended)


@pytest.mark.parametrize("flow", [sleeper, asker], ids=["timer", "request"])
@pytest.mark.parametrize("field", ["run", "xroot"])
def test_a_damaged_run_is_left_as_it_was_and_strands_no_other(h, caplog, flow, field):
    bad, *good = (h.start(flow) for _ in range(4))
    rig.drain(rig.worker(h))
    mend, key = damage(h, bad, field), queries.run_key(bad.id)

    def stored():
        redis = h._store.redis
        audited = [entry for _, entry in redis.xrange(KEYS.audit) if entry["run_id"] == bad.id]
        indexed = redis.zrange(f"{KEYS.requests}run:{key}", 0, -1)
        return redis.hgetall(KEYS.run + key), redis.xrange(KEYS.log + key), audited, indexed

    if (flow, field) == (sleeper, "xroot"):  # The timer's parent is what the sweep reads.
        mend()
        parent = next(x["parent"] for x in rig.executions(h, bad) if "delay" in x)
        mend = damage(h, bad, f"x{parent}")
    before = stored()
    rig.worker(h).move_clock(51)
    rig.worker(h).sweep()
    rig.drain(rig.worker(h))
    assert [run.info().status for run in good] == ["completed"] * 3
    assert stored() == before and key in caplog.text
    mend()
    h.skip(61)
    assert bad.info().status == "completed"
    rig.assert_at_rest(h)


def test_a_timer_of_no_known_form_strands_no_run(h, caplog):
    run = h.start(sleeper)
    rig.drain(rig.worker(h))
    h._store.redis.zadd(KEYS.timers, {"rubbish": 1, f"{queries.run_key(run.id)} novel root": 2})
    assert run.result() == "woke" and "rubbish" in caplog.text


def test_a_damaged_run_holds_up_neither_the_cancelling_nor_the_expiry_of_another(h):
    good, bad = h.start(wide), h.start(wide)
    rig.drain(rig.worker(h))
    good.cancel(), bad.cancel()
    mend = damage(h, bad, "run")
    rig.worker(h).sweep()
    assert all("ended" in x for x in rig.executions(h, good))
    rig.worker(h).move_clock(5001)
    rig.worker(h).sweep()
    assert not rig.executions(h, good) and rig.executions(h, bad)
    mend()
    h.skip(61)
    assert rig.left_by_runs(h) == []


def test_a_damaged_run_keeps_no_other_message_from_being_sent_again(h):
    bad, good = h.start(sleeper), h.start(sleeper)
    damage(h, bad, "xroot")
    h._store.redis.delete(KEYS.outbox)
    skew(h, 1)
    rig.upkeep(h).resend("orchestrator", 10**13)
    assert good.result() == "woke"
