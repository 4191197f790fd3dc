"""Whose step is next, and runs that are paused."""

import asyncio

import pytest

from orchestrator import (
    START,
    AsyncClient,
    ConflictError,
    Context,
    Limit,
    RequestInput,
    Workflow,
    WorkflowDataError,
    node,
)
from tests.faults import rig
from tests.limits.watching import assert_nothing_is_held

began = []


def work(node_input):
    began.append(node_input)
    return node_input


def ask(node_input):
    return RequestInput(message="Go on?")


@node(timeout=60)
async def slow(ctx: Context, node_input):
    await ctx.sleep(10)
    await ctx.run_node(work, "first")
    await ctx.sleep(node_input)


batch = Workflow(name="batch", edges=[(START, node(work, parallel_worker=True))])
paced = Workflow(
    name="paced", edges=[(START, node(work, parallel_worker=True, limits=[Limit("pace", rate=2, per=10)]))]
)
steps = Workflow(name="steps", edges=[(START, *(node(work, name=f"step_{n}") for n in range(6)))])
asking = Workflow(name="asking", edges=[(START, ask, work)])
timed = Workflow(name="timed", edges=[(START, slow)])


@pytest.fixture(autouse=True)
def counted(h):
    h.skip()


def items_until(h, run):
    before = len(began)
    rig.work_until(h, lambda: run.info().status == "completed")
    return len(began) - before


@pytest.mark.parametrize("batches", [1, 70])
def test_a_small_run_waits_for_few_items_however_many_batches_are_open(h, batches):
    for number in range(batches):
        h.start(batch, [number] * 60)
    rig.work_until(h, lambda: len(set(began)) == batches)
    assert items_until(h, h.start(steps, "small")) - 6 <= 50


def test_batches_share_equally_and_small_runs_do_not_starve_them(h):
    h.start(batch, ["a"] * 200), h.start(batch, ["b"] * 200)
    rig.work_until(h, lambda: len(set(began)) == 2)
    began.clear()
    for _ in range(60):
        h.start(steps, "small")
    rig.work_until(h, lambda: len(began) >= 200)
    assert abs(began.count("a") - began.count("b")) <= 6 and 15 <= began.count("a") + began.count("b") <= 110


def test_a_higher_priority_goes_first(h):
    for priority in ("low", "normal", "high"):
        assert h.start(batch, [priority] * 40, priority=priority).info().priority == priority
    h.skip()
    assert began[-35:] == ["low"] * 35 and began[:50].count("high") == 40


def test_an_urgent_run_passes_many_small_ones(h):
    for _ in range(100):
        h.start(steps, "small")
    assert items_until(h, h.start(batch, ["urgent"], priority="high")) <= 20


def test_a_higher_priority_goes_first_under_a_limit(h):
    for priority in ("low", "normal", "high"):
        h.start(paced, [priority] * 4, priority=priority)
        h.skip()
    h.skip(100)
    assert began == ["low"] * 2 + ["high"] * 4 + ["normal"] * 4 + ["low"] * 2


def test_an_unknown_priority_is_refused(h):
    with pytest.raises(WorkflowDataError, match="high, normal or low, not 'urgent'"):
        h.start(steps, priority="urgent")


def test_nothing_of_a_paused_run_begins_and_what_was_running_is_recorded(h):
    run = h.start(batch, list(range(30)))
    rig.work_until(h, lambda: len(began) == 3)
    run.pause(by="ana")
    run.pause(by="ana")
    assert h.start(steps, "other").result() == "other"
    info = run.info()
    assert (info.status, info.paused, len(began)) == ("running", True, 9)
    with pytest.raises(TimeoutError, match="is paused"):
        run.wait()
    run.resume(by="ben")
    assert run.result() == list(range(30)) and len(began) == 36 and not run.info().paused
    entries = h._deployment_.views.audit(run.id, newest_first=False).items
    assert [(entry.action, entry.by) for entry in entries[1:3]] == [("pause", "ana"), ("resume", "ben")]


def test_a_leaf_that_ends_in_a_pause_does_not_move_its_parent_on(h):
    run = h.start(steps, "x")
    rig.during(h, "step_5", run.pause)
    h.skip(5)
    assert run.info().status == "running"
    run.resume()
    assert run.result() == "x" and len(began) == 6


def test_an_answer_is_kept_through_a_pause(h):
    run = h.start(asking)
    (request,) = run.wait().requests
    run.pause()
    assert run.info().status == "waiting"
    h.answer(request.id, "yes")
    h.skip(100)
    assert began == []
    run.resume()
    assert run.result() == "yes"


@pytest.mark.parametrize(("sleep", "status"), [(40, "completed"), (70, "failed")])
def test_a_parents_timeout_stands_still_in_a_pause(h, sleep, status):
    run = h.start(timed, sleep)
    h.skip(5)
    run.pause()
    h.skip(1000)
    run.resume()
    assert run.wait().status == status and began == ["first"]


def test_a_paused_run_holds_up_no_other_under_a_limit(h):
    first = h.start(paced, ["first"] * 20)
    h.skip()
    second = h.start(paced, ["second"] * 2)
    first.pause()
    h.skip(11)
    assert second.info().status == "completed"
    first.resume()
    assert first.result() == ["first"] * 20
    assert_nothing_is_held(h)


def test_a_paused_run_can_be_cancelled_and_an_ended_one_cannot_be_paused(h):
    run = h.start(paced, ["x"] * 20)
    h.skip()
    run.pause()
    run.cancel()
    assert not run.info().paused
    assert_nothing_is_held(h)
    with pytest.raises(ConflictError, match="Only an open run can be paused"):
        run.pause()


def test_the_asynchronous_client_has_it_all(h):
    async def use():
        async with AsyncClient(h.redis_url) as client:
            run = await client.start("steps", priority="low")
            await run.pause(by="ana")
            await client.set_limit("pace", concurrency=3)
            info, (pace,) = await run.info(), await client.limits()
            await run.resume()
            await client.reset_limit("pace")
            return info.paused, info.priority, pace.concurrency, (await client.limits())[0].concurrency

    assert asyncio.run(use()) == (True, "low", 3, None)
