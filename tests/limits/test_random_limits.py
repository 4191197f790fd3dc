"""No limit is passed and no permit leaks, under random schedules and faults. FAULT_SEEDS=1000 tries more of them.

Beside the storm's crashes, lost leases and lost messages, nodes time out and retry, and an operator pauses, lowers,
cancels and retries. What is checked comes from the nodes' bodies and records, never from the limits' own counts.
"""

import asyncio
import collections
import contextlib
import json
import os
import random

import pytest

from orchestrator import START, ConflictError, Context, Limit, RequestInput, RetryConfig, Workflow, node
from orchestrator.authoring.instance import current
from orchestrator.store import queries
from orchestrator.testing import Harness
from tests.faults import rig
from tests.faults.test_random_faults import Storm
from tests.limits.watching import assert_nothing_is_held, now
from tests.store.checked import assert_records_fit
from tests.support.cluster import KEYS


class Watcher:
    def __init__(self, h):
        self.h, self.runs, self.faults = h, [], []
        self.spent = collections.defaultdict(list)
        self.paused, self.mended = {}, False

    def open(self, name, key):
        for run in self.runs:
            fields = self.h._store.redis.hgetall(KEYS.run + queries.run_key(run.id))
            for field, text in fields.items():
                record = json.loads(text) if field[0] == "x" else {}
                if record.get("name") == name and json.loads(fields[f"i{field[1:]}"])[0] == key:
                    yield record

    def require(self, holds, what):
        self.faults += [] if holds else [what]

    def paying(self, key, cents):
        time = now()
        self.require(sum(x["status"] == "running" for x in self.open("pay", key)) <= 2, "concurrency")
        for name, cost, rate, per in (("gateway", 1, 3, 10), (key, cents, 10, 40)):
            self.spent[name].append((time, cost))
            self.require(sum(c for at, c in self.spent[name] if time - per < at <= time) <= rate, f"rate of {name}")
        for name in ("gateway", current.get().place.run):
            self.require(time <= self.paused.get(name, time), "pause")

    def in_lock(self, key):
        """No step of another holder may be running, even one that was cancelled."""
        holders = {x["path"].rpartition("/")[0] for x in self.open("inside", key) if x["status"] == "running"}
        self.require(sum(x["status"] == "running" for x in self.open("inside", key)) <= 1, f"lock: {holders}")


watcher = None


def key_of(item):
    return item[0]


def cents_of(item):
    return item[1]


class Busy(Exception):
    retry_after = 7


@node(
    limits=[
        Limit("gateway", rate=3, per=10),
        Limit("merchant", concurrency=2, key=key_of),
        Limit("budget", rate=10, per=40, key=key_of, cost=cents_of),
    ],
    retry_config=RetryConfig(max_attempts=2, jitter=0),
    timeout=5,
)
async def pay(ctx: Context, node_input):
    key, cents, kind = node_input
    watcher.paying(key, cents)
    if kind == "busy" and ctx.attempt_count == 1:
        raise Busy
    if kind == "broken" and not watcher.mended:
        raise ConnectionError
    return cents


def inside(node_input):
    watcher.in_lock(node_input[0])


def ask(node_input):
    return RequestInput(message="1", response_schema=int)


@node(limits=[Limit("lock", concurrency=1, key=key_of)], timeout=90, retry_config=RetryConfig(max_attempts=2, jitter=0))
async def locked(ctx: Context, node_input):
    await ctx.run_node(inside, node_input)
    await ctx.run_node(ask, node_input)
    await ctx.run_node(inside, node_input)
    return await ctx.run_node(pay, node_input)


async def step(ctx: Context, node_input):
    how, item = node_input
    if how == "hurried":
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ctx.run_node(locked if item[1] % 2 else pay, item), 15)
        return item[1]
    return await ctx.run_node(locked if how == "locked" else pay, item)


wide = Workflow(name="wide", edges=[(START, node(step, parallel_worker=True))])
narrow = Workflow(name="narrow", edges=[(START, node(step, parallel_worker=True, max_parallel_workers=2))])


def operate(h, chance):
    run, draw = chance.choice(watcher.runs), chance.random()
    name, pausing = chance.choice(["gateway", run.id]), chance.random() < 0.5
    with contextlib.suppress(ConflictError):
        if draw < 0.1:
            run.cancel()
        elif draw < 0.3:
            h.set_limit("merchant", concurrency=chance.randint(1, 2))
        else:
            set_paused(h, name, pausing)


def set_paused(h, name, paused):
    if name == "gateway":
        h.set_limit(name, paused=paused)
    else:
        (h.run(name).pause if paused else h.run(name).resume)()
    if paused:
        watcher.paused.setdefault(name, rig.worker(h).now())
    else:
        watcher.paused.pop(name, None)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULT_SEEDS", 16))))
def test_no_limit_is_passed_and_no_permit_leaks(seed):
    global watcher
    chance = random.Random(seed)
    settings = {"lease_seconds": 10**5, "retention_seconds": 10**7, "in_flight": chance.choice([1, 5])}
    with Harness(__name__, **settings) as h, Storm(h, chance, seed % 2 == 1) as storm:
        watcher, plans = Watcher(h), []
        h.skip()
        for _ in range(3):
            kinds = [chance.choice(["fine"] * 4 + ["busy", "broken"]) for _ in range(chance.randint(2, 5))]
            items = [[chance.choice("ab"), chance.randint(0, 6), kind] for kind in kinds]
            plans.append([[chance.choice(["plain", "plain", "locked", "hurried"]), item] for item in items])
            priority = chance.choice(["high", "normal", "normal", "low"])
            watcher.runs.append(h.start(chance.choice([wide, narrow]), plans[-1], priority=priority))
        for turn in range(5000):
            if turn < 80 and chance.random() < 0.12:
                operate(h, chance)
            moved, infos = storm.act(), [run.info() for run in watcher.runs]
            assert watcher.faults == []
            if all(info.status in ("completed", "cancelled") for info in infos):
                break
            for run, info in zip(watcher.runs, infos, strict=True):
                if info.status == "failed":
                    assert "ConnectionError" in info.error or "Timeout" in info.error or "lost its" in info.error
                    watcher.mended = moved = True
                    run.retry()
            for name in list(watcher.paused) if not moved or turn > 120 else ():
                set_paused(h, name, False)
                moved = True
            assert moved, [x for run in watcher.runs for x in rig.executions(h, run) if "ended" not in x]
        for info, plan in zip(infos, plans, strict=True):
            assert info.status == "cancelled" or info.output == [item[1] for _, item in plan]
        h.skip(1)
        assert_nothing_is_held(h)
        for run in watcher.runs:
            assert_records_fit(h._store, queries.run_key(run.id))
        h.skip(10**7 + 1)
        assert rig.left_by_runs(h) == []
