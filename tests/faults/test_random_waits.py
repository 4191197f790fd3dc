"""Signals, undoing and schedules under the random faults of test_random_faults.py. FAULT_SEEDS=2000 tries more."""

import asyncio
import collections
import contextlib
import datetime as dt
import itertools
import os
import random
import zoneinfo

import pytest

from orchestrator import START, ConflictError, Context, RetryConfig, Undo, Workflow, node
from orchestrator.client import schedules
from orchestrator.store import queries
from orchestrator.testing import Harness
from tests.faults import rig
from tests.faults.test_random_faults import Storm, approved, ask
from tests.store.checked import assert_records_fit

SEEDS = range(int(os.environ.get("FAULT_SEEDS", 25)))
ENDED = ("completed", "failed", "cancelled")


@contextlib.contextmanager
def stormy(seed):
    chance = random.Random(seed)
    settings = {"lease_seconds": 10**5, "retention_seconds": 10**7, "in_flight": chance.choice([1, 1, 5])}
    with Harness(__name__, **settings) as h, Storm(h, chance, settings["in_flight"] > 1) as storm:
        yield h, storm, chance
    approved.clear()


def assert_leaves_nothing(h, runs):
    h.skip()
    rig.assert_at_rest(h)
    for run in runs:
        assert all("ended" in x for x in rig.executions(h, run))
        assert run.info().executions.done == run.info().executions.total
        assert_records_fit(h._store, queries.run_key(run.id))
    h.skip(10**7 + 1)
    assert rig.left_by_runs(h) == []


async def receive(ctx: Context, node_input):
    taken = []
    for way, key, seconds in node_input:
        with contextlib.suppress(TimeoutError):
            if way == "own timeout":
                taken.append(await ctx.wait_for_signal("s", key, schema=int, timeout=seconds))
            else:
                taken.append(await asyncio.wait_for(ctx.wait_for_signal("s", key, schema=int), seconds))
    return taken


receiving = Workflow(name="receiving", edges=[(START, receive)])


def held_by(h, run):
    """The values that its waits have taken and not given back."""
    views = h._deployment_.views
    waits = (wait for parent in views.children(run.id) for wait in views.children(run.id, parent.id))
    return [wait.output for wait in waits if isinstance(wait.output, int)]


@pytest.mark.parametrize("seed", SEEDS)
def test_each_signal_is_in_one_place_however_it_races_timeouts_and_cancels(seed):
    with stormy(seed) as (h, storm, chance):
        ways = ["own timeout", "asyncio's timeout"]
        plans = [
            [[chance.choice(ways), chance.choice("AB"), chance.randint(1, 40)] for _ in range(3)] for _ in range(4)
        ]
        runs, sent, cancelled = [h.start(receiving, plan) for plan in plans], [], {}

        def disturb():
            draw = chance.random()
            if draw < 0.25:
                value = chance.choice(sent) if sent and draw < 0.05 else len(sent)
                assert h.signal("s", value, key="AB"[value % 2], id=str(value)) == (value not in sent)
                sent.extend({value} - set(sent))
            elif draw < 0.3:
                h.signal("s", "a misfit", key=chance.choice("AB"))
            elif draw < 0.32 and (run := chance.choice(runs)).id not in cancelled:
                with contextlib.suppress(ConflictError):
                    run.cancel()
                    cancelled[run.id] = held_by(h, run)
            elif draw < 0.45:
                rig.worker(h).move_clock(chance.uniform(0, 20))  # Past deadlines, with no sweep.

        act = storm.act
        storm.act = lambda: (disturb(), act())[1]
        for _ in range(2000):
            storm.act()
            if all(run.info().status in ENDED for run in runs):
                break
        h.skip()
        places = [signal.value for signal in h.signals(1000) if signal.value != "a misfit"]
        for run in runs:
            if run.id in cancelled:
                assert held_by(h, run) == cancelled[run.id], "a cancelled run took a signal"
            else:
                assert run.result() == held_by(h, run)
            places += held_by(h, run)
        assert sorted(places) == sent
        h._store.redis.delete(h._store.keys.parked, h._store.keys.parked_messages)
        assert_leaves_nothing(h, runs)


events, undo_keys, broken = [], collections.defaultdict(set), set()


@node(retry_config=RetryConfig(max_attempts=2, jitter=0), queue="slow")
def take_back(ctx: Context, node_input: Undo):
    label = node_input.input[1]
    undo_keys[label].add(ctx.idempotency_key)
    assert node_input.output == (label if node_input.finished else None)
    if label in broken:
        raise ConnectionError("broken undo")
    events.append(("undo", label))


@node(undo=take_back)
def act(node_input):
    kind, label = node_input
    events.append(("do", label))
    if kind == "fail":
        raise KeyError(label)
    return label


async def perform(ctx: Context, node_input):
    kind, label, *parts = node_input
    match kind:
        case "act" | "fail":
            await ctx.run_node(act, node_input)
        case "ask":
            await ctx.run_node(ask, label)
        case "sequence":
            for part in parts:
                await ctx.run_node(perform, part)
        case "gather":
            await asyncio.gather(*(ctx.run_node(perform, part) for part in parts))
        case "map":
            await ctx.run_node(node(perform, parallel_worker=True, max_parallel_workers=1), parts)
        case "catch":
            with contextlib.suppress(KeyError):
                await ctx.run_node(perform, ["sequence", label, *parts])
        case "race":
            tasks = [asyncio.create_task(ctx.run_node(perform, part)) for part in parts]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


undoing = Workflow(name="undoing", edges=[(START, perform)])


def make_plan(chance, labels, depth):
    if depth == 0:
        return [chance.choices(["act", "fail", "ask"], [8, 1, 1])[0], next(labels)]
    kind = chance.choice(["sequence", "sequence", "gather", "map", "catch", "race"])
    return [kind, next(labels), *(make_plan(chance, labels, chance.randrange(depth)) for _ in range(3))]


def below(plan):
    return {plan[1]}.union(*map(below, plan[2:]))


def in_order(plan):
    """Pairs of steps, of which the first has ended before the second begins."""
    for part in plan[2:]:
        yield from in_order(part)
    if plan[0] in ("sequence", "catch"):
        for earlier, later in itertools.combinations(plan[2:], 2):
            yield from itertools.product(below(earlier), below(later))


def caught(plan):
    """Steps whose undoing may be over before the run goes on."""
    return below(plan) if plan[0] in ("catch", "race") else set().union(*map(caught, plan[2:]))


@pytest.mark.parametrize("seed", SEEDS)
def test_all_that_began_is_undone_in_order_through_kills_and_failing_undos(seed):
    with stormy(seed) as (h, storm, chance):
        plan = make_plan(chance, itertools.count(1), 3)
        events.clear(), undo_keys.clear(), broken.clear()
        broken.update(label for label in below(plan) if chance.random() < 0.1)
        run, cancel_at = h.start(undoing, plan), chance.randrange(40) if seed % 3 == 2 else None
        for turn in range(5000):
            moved, info = storm.act(), run.info()
            assert info.status != "stuck", (info.error, plan)
            if info.status == "failed" and "broken undo" in info.error:
                broken.difference_update(undo_keys)
                run.retry()
            elif info.status in ENDED:
                break
            elif turn == cancel_at:
                run.cancel(undo=True)
            else:
                assert moved, ("nothing can move", plan, [x for x in rig.executions(h, run) if "ended" not in x])
        h.skip()
        assert info.status in ENDED and (info.status != "failed" or info.error.startswith("KeyError")), info.error
        first = {event: place for place, event in reversed(list(enumerate(events)))}
        last = {event: place for place, event in enumerate(events)}
        done, undone = ({label for kind, label in events if kind == wanted} for wanted in ("do", "undo"))
        assert undone <= done and info.undone == len(undone), plan
        assert undone <= caught(plan) if info.status == "completed" else undone == done, plan
        assert all(last["do", label] < first["undo", label] for label in undone), "a step ran after its undo"
        for earlier, later in in_order(plan):
            if {earlier, later} <= undone and earlier not in caught(plan):
                assert last["undo", later] < first["undo", earlier], (earlier, later, plan)
        assert all(len(used) == 1 for used in undo_keys.values())
        if info.status == "failed" and undone - caught(plan):
            with pytest.raises(ConflictError):
                run.retry()
        assert_leaves_nothing(h, [run])


def tick():
    pass


ticking = Workflow(name="ticking", edges=[(START, tick)])
CHANGES = [("Europe/Berlin", 3, 29), ("Europe/Berlin", 10, 25), ("America/New_York", 3, 8), ("America/New_York", 11, 1)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_schedule_through_restarts_and_both_changes_of_summer_time(seed):
    """The days are those of 2043. What is due is worked out here from the clock on the wall, a minute at a time."""
    name, month, day = CHANGES[seed % 4]
    zone, minute = zoneinfo.ZoneInfo(name), dt.timedelta(minutes=1)
    with stormy(seed) as (h, storm, chance):
        begin = dt.datetime(2043, month, day, tzinfo=dt.UTC) - dt.timedelta(days=1, seconds=-20)
        rig.worker(h).move_clock((begin - h.now()).total_seconds())
        minutes, hours = chance.choice([[0], [30], [15, 45]]), chance.choice([[1], [2], [1, 2, 3]])
        cron = f"{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *"
        h.set_schedule("s", ticking, cron=cron, timezone=name, overlap="allow")
        due, passed = [], begin.astimezone(zone).replace(second=0, tzinfo=None)
        for instant in (begin.replace(second=0) + n * minute for n in range(1, 4 * 1440)):
            wall = instant.astimezone(zone).replace(tzinfo=None)
            reached = [passed + n * minute for n in range(1, (wall - passed) // minute + 1)]
            due += [instant] * any(time.minute in minutes and time.hour in hours for time in reached)
            passed = max(passed, wall)
        assert begin.astimezone(zone).utcoffset() != due[-1].astimezone(zone).utcoffset()

        wanted, now = set(), begin
        while now < begin + dt.timedelta(days=2, hours=12):
            near = any(abs(time - now) < dt.timedelta(hours=2) for time in due)
            now += minute * (chance.choice([5, 10, 20, 20, 150]) if near else 100)  # The long ones are outages.
            rig.worker(h).move_clock((now - h.now()).total_seconds())
            wanted.update([time for time in due if time <= now][-1:])
            stale = schedules.stored.read(h._store, ["s"])[0]
            if chance.random() < 0.2:
                h.deploy()
            for _ in range(chance.randint(1, 3)):
                schedules.start_due(storm.store, h._settings)
            schedules._start(storm.store, h._settings, *stale, round(now.timestamp() * 1000))  # A deposed sweeper.
            while rig.worker(h).take_message():
                pass
        runs = h._deployment_.views.runs(limit=500).items[::-1]
        assert [(run.id, run.status) for run in runs] == [(f"s@{t:%FT%TZ}", "completed") for t in sorted(wanted)]
        assert h.schedules()[0].problem is None
