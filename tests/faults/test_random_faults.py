"""Random flows under random schedules and faults. FAULT_SEEDS=2000 tries more of them.

Three workers share the messages in any order. While one is between running a node and committing it, the others go
on, people answer and time passes. Slots crash or lose their lease, and messages and replies are lost or doubled.
By the seed, a worker runs one message at a time, runs streaks, or has several leaves in flight.
"""

import asyncio
import collections
import contextlib
import itertools
import os
import random

import pytest

from orchestrator import START, ConflictError, Context, Event, RequestInput, RetryConfig, Workflow, node
from orchestrator.store import queries
from orchestrator.store.protocol import keys
from orchestrator.testing import Harness
from orchestrator.testing._worker import Crash
from orchestrator.worker import brief, lookout
from tests.faults import rig
from tests.store.checked import assert_records_fit
from tests.support.cluster import KEYS

keys_used = collections.defaultdict(set)
mended = set()
approved = set()


def pay(ctx: Context, node_input):
    keys_used[node_input].add(ctx.idempotency_key)
    return Event(output=node_input, state={f"paid {node_input}": True})


@node(retry_config=RetryConfig(max_attempts=3, jitter=0), queue="slow")
def flaky(ctx: Context, node_input):
    keys_used[node_input].add(ctx.idempotency_key)
    if ctx.attempt_count == 1:
        raise ConnectionError
    return node_input


def broken(ctx: Context, node_input):
    keys_used[node_input].add(ctx.idempotency_key)
    if node_input not in mended:
        raise ConnectionError(node_input)
    return node_input


async def call(ctx: Context, node_input):
    keys_used[node_input].add(ctx.idempotency_key)
    await asyncio.sleep(0.001)
    return node_input


def ask(node_input):
    return RequestInput(message=str(node_input), response_schema=int)


def ask_briefly(node_input):
    return RequestInput(message=str(node_input), response_schema=int, timeout=30, default=node_input)


async def perform(ctx, plan):
    kind, label, *parts = plan
    if kind in LEAVES:
        return await ctx.run_node(LEAVES[kind], label, run_id=f"leaf-{label}" if label % 3 == 0 else None)
    match kind:
        case "sleep":
            await ctx.sleep(label % 40 + 1)
        case "approve":
            answer = await ctx.run_node(ask, label)
            assert answer in approved, "an approval was skipped"
            return await ctx.run_node(pay, answer)
        case "sequence":
            return [await perform(ctx, part) for part in parts]
        case "gather":
            return await asyncio.gather(*(perform(ctx, part) for part in parts))
        case "children":
            return await asyncio.gather(*(ctx.run_node(step, part) for part in parts))
        case "map":
            return await ctx.run_node(node(step, parallel_worker=True, max_parallel_workers=label % 2 + 1), parts)
        case "timed":
            return await ctx.run_node(timed, parts[0])
        case "asking":
            return await ctx.run_node(asking, plan)
        case "race":
            tasks = [asyncio.create_task(ctx.run_node(step, part)) for part in parts]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        case "deadline":
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(perform(ctx, parts[0]), 20)
    return label


async def step(ctx: Context, node_input):
    return await perform(ctx, node_input)


@node(timeout=500, retry_config=RetryConfig(max_attempts=2, jitter=0))
async def timed(ctx: Context, node_input):
    return await perform(ctx, node_input)


@node(rerun_on_resume=True)
async def asking(ctx: Context, node_input):
    _, label, part = node_input
    result = await perform(ctx, part)
    yield result if "go" in ctx.resume_inputs else RequestInput(interrupt_id="go", message=str(label))


LEAVES = {"pay": pay, "call": call, "flaky": flaky, "broken": broken, "ask": ask, "ask_briefly": ask_briefly}
SEVERAL, ONE = ["sequence", "gather", "children", "map", "map", "race"], ["timed", "asking", "deadline"]
planned = Workflow(name="planned", edges=[(START, step)])


def make_plan(chance, labels, depth):
    if depth == 0 or (depth < 3 and chance.random() < 0.2):
        return [chance.choice([*LEAVES, "pay", "approve", "sleep"]), next(labels)]
    kind = chance.choice(SEVERAL + ONE)
    count = 1 if kind in ONE else chance.randint(2, 3)
    return [kind, next(labels), *(make_plan(chance, labels, depth - 1) for _ in range(count))]


def expected(plan):
    kind, label, *parts = plan
    if kind in ("timed", "asking"):
        return expected(parts[0])
    return [expected(part) for part in parts] if kind in SEVERAL and kind != "race" else label


class Storm:
    def __init__(self, h, chance, streaks):
        self.h, self.chance, self.redis = h, chance, h._store.redis
        self.store = rig.Forgetful(h.redis_url, lambda name: name in ("claim", "commit") and self.happens(0.04))
        self.faults = 25
        self.messages = []
        self.idle = [rig.another_worker(h, f"w{n}", store=self.store) for n in range(3)]
        for worker in self.idle:
            worker.on_commit = lambda lease, moment, worker=worker: self.on_commit(worker)
            worker.wants_more = lambda: streaks and chance.random() < 0.9

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.idle:
            worker.stop()
        self.store.close()

    def happens(self, odds):
        happened = self.faults > 0 and self.chance.random() < odds
        self.faults -= happened
        return happened

    def on_commit(self, worker):
        while self.chance.random() < 0.3:
            self.act()
        if self.happens(0.02):  # It froze, and others took its work.
            worker.lose_leases()
            self.act()
        if self.happens(0.04):
            raise Crash

    def act(self):
        """False if there was nothing to do."""
        self.messages += self.redis.rpop(KEYS.outbox, 1000) or []
        draw = self.chance.random()
        if self.messages and self.idle and draw < 0.8:
            return self.deliver()
        if draw < 0.9 and self.answer():
            return True
        return self.pass_time() or self.answer() or bool(self.messages) or bool(self.redis.exists(KEYS.outbox))

    def deliver(self):
        message = self.messages.pop(self.chance.randrange(len(self.messages)))
        if self.happens(0.03):
            rig.worker(self.h).move_clock(0.002)
            for queue in (keys.DEFAULT_QUEUE, "slow"):
                rig.upkeep(self.h).resend(queue, 10**13)
            return True
        if self.happens(0.05):
            self.messages.append(message)
        worker = self.idle.pop(self.chance.randrange(len(self.idle)))
        worker.handle(message)
        self.idle.append(worker)
        return True

    def answer(self):
        if requests := self.h.requests():
            request = self.chance.choice(requests)
            approved.add(int(request.message))
            with contextlib.suppress(ConflictError):
                self.h.answer(request.id, int(request.message))
        return bool(requests)

    def pass_time(self):
        worker = rig.worker(self.h)
        if (wait := worker.sweep()) is not None:
            worker.move_clock(min(wait, 25))
            worker.sweep()
        return wait is not None


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULT_SEEDS", 60))))
def test_every_run_ends_right_pays_under_one_key_and_leaves_nothing(seed, monkeypatch):
    monkeypatch.setattr(brief, "_BRIEF_SECONDS", 3600)
    monkeypatch.setattr(brief, "_TURNS_TO_PROVE", 1)
    monkeypatch.setattr(lookout.Lookout, "begin", lambda self: None)  # Its thread is not seeded.
    streaks, in_flight = [(False, 1), (True, 1), (True, 8), (True, 8), (True, 3)][seed % 5]
    chance = random.Random(seed)
    plan = make_plan(chance, itertools.count(1), 3)
    for record in (keys_used, mended, approved):
        record.clear()
    settings = {"lease_seconds": 10**5, "retention_seconds": 10**7, "in_flight": in_flight}
    with Harness(__name__, **settings) as h, Storm(h, chance, streaks) as storm:
        run = h.start(planned, plan)
        cancel_at = chance.randrange(60) if seed % 6 == 5 else None
        for turn in range(5000):
            moved, info = storm.act(), run.info()
            if info.status in ("completed", "cancelled"):
                break
            assert info.status != "stuck", (info.error, plan)
            if info.status == "failed":
                assert "AssertionError" not in info.error, plan
                mended.update(keys_used)
                if not moved or chance.random() < 0.5:
                    run.retry()
            elif turn == cancel_at:
                run.cancel()
                begun = len(h._watch.calls)
            else:
                assert moved, ("nothing can move", plan, [x for x in rig.executions(h, run) if "ended" not in x])
        h.skip()
        if info.status == "cancelled":
            assert len(h._watch.calls) == begun, "work began after the cancel"
        else:
            assert (info.status, info.output) == ("completed", expected(plan)), plan
        assert all(len(used) == 1 for used in keys_used.values()), plan
        assert len(set().union(*keys_used.values())) == len(keys_used)
        assert all("ended" in x for x in rig.executions(h, run))
        progress = run.info().executions
        assert progress.done == progress.total
        rig.assert_at_rest(h)
        assert_records_fit(h._store, queries.run_key(run.id))
        h.skip(10**7 + 1)
        assert rig.left_by_runs(h) == []
