"""Things that happen between a node's run and its commit, or between two scripts."""

import asyncio
import contextlib
import signal
import time

import pytest

from orchestrator import START, ConflictError, Context, Event, RequestInput, Workflow, node
from orchestrator.testing._worker import Crash
from tests.faults import rig
from tests.support.cluster import KEYS


def pay(ctx: Context, node_input):
    return Event(output=node_input, state={"paid": ctx.state.get("paid", 0) + 1})


def ask(node_input):
    return RequestInput(message=f"ask {node_input}")


async def in_turn(ctx: Context, node_input):
    return [await ctx.run_node(pay, item) for item in node_input]


@node(rerun_on_resume=True)
def changes_its_mind(ctx: Context):
    if "last" in ctx.resume_inputs:
        yield "done"
    elif "first" in ctx.resume_inputs:
        yield RequestInput(interrupt_id="last", message="last")
    else:
        yield RequestInput(interrupt_id="first", message="first")
        yield RequestInput(interrupt_id="second", message="second", timeout=60)


@node(parallel_worker=True, max_parallel_workers=1)
async def one_at_a_time(ctx: Context, node_input):
    if node_input == "naps":
        await ctx.sleep(100)
    else:
        await asyncio.gather(ctx.run_node(ask), ctx.sleep(60))
    return node_input


async def impatient(ctx: Context):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(ctx.run_node(pay, 1, run_id="order"), 60)
    return await ctx.run_node(pay, 1, run_id="order")


chain = Workflow(name="chain", edges=[(START, in_turn)])
fickle = Workflow(name="fickle", edges=[(START, changes_its_mind)])
narrow = Workflow(name="narrow", edges=[(START, one_at_a_time)])
hurried = Workflow(name="hurried", edges=[(START, impatient)])
wide = Workflow(name="wide", edges=[(START, node(pay, parallel_worker=True))])
approval = Workflow(name="approval", edges=[(START, ask, pay)])


def test_a_slot_that_lost_its_lease_records_nothing(h):
    run, other = h.start(chain, [1]), rig.another_worker(h)

    def freeze():
        for _ in range(8):
            other.move_clock(2)
            other.sweep()
        rig.drain(other)

    rig.during(h, "pay", freeze)
    info = run.wait()
    assert (h.calls(pay), info.output, info.state) == ([1, 1], [1], {"paid": 1})


def test_a_pause_of_redis_itself_takes_nobodys_lease(h):
    run, other = h.start(chain, [1]), rig.another_worker(h)

    def outage():
        other.move_clock(60)
        other.sweep()
        rig.drain(other)

    rig.during(h, "pay", outage)
    assert (run.result(), h.calls(pay)) == ([1], [1])


@pytest.mark.parametrize("script", ["claim", "commit"])
def test_a_script_whose_reply_is_lost_takes_effect_once(h, script):
    run = h.start(chain, [1, 2, 3])
    losing = iter([True, False] * 6)
    with contextlib.closing(rig.Forgetful(h.redis_url, lambda name: name == script and next(losing, False))) as store:
        rig.drain(rig.another_worker(h, store=store))
    assert (run.info().output, run.info().state, h.calls(pay)) == ([1, 2, 3], {"paid": 3}, [1, 2, 3])


def test_a_client_whose_reply_is_lost_is_told_the_truth(h):
    h._simulation_()
    real, h._store = h._store, rig.Forgetful(h.redis_url, lambda name: name not in ("claim", "commit"))
    with contextlib.closing(real):
        h.replace(pay, ValueError())
        run = h.start(approval)
        h.answer(run.wait().requests[0].id, "yes", by="ana")
        assert run.wait().status == "failed"
        run.retry()
        run.cancel()
        actions = [entry.action for entry in h._deployment_.views.audit(newest_first=False).items]
    assert actions == ["start", "answer", "fail", "retry", "cancel"]


def test_a_crash_between_the_pieces_of_a_wide_dispatch_loses_and_doubles_no_item(h):
    run = h.start(wide, list(range(300)))

    def crash():
        assert 0 < len(rig.executions(h, run)) < 300
        raise Crash

    rig.during(h, "pay", crash, "after")
    assert run.result() == sorted(h.calls(pay)) == list(range(300))


def test_a_payment_that_is_under_way_at_a_cancel_is_recorded(h):
    run = h.start(chain, [1, 2])
    rig.during(h, "pay", run.cancel)
    assert run.wait().status == "cancelled"
    assert (h.calls(pay), rig.statuses(h, run, "pay")) == ([1], {"completed": 1})
    rig.assert_at_rest(h)


def test_a_cancel_after_an_answer_stops_the_payment(h):
    run = h.start(approval)
    h.answer(run.wait().requests[0].id, "yes")
    run.cancel()
    assert (run.wait().status, h.calls(pay)) == ("cancelled", [])


def test_a_question_that_is_asked_during_a_cancel_never_opens(h):
    run = h.start(approval)
    rig.during(h, "ask", run.cancel)
    assert (run.wait().status, h.requests()) == ("cancelled", [])


def test_a_payment_that_outlives_its_timeout_is_not_made_again_under_its_run_id(h):
    run, other = h.start(hurried), rig.another_worker(h)

    def time_out():
        other.move_clock(61)
        other.sweep()
        rig.drain(other)

    rig.during(h, "pay", time_out)
    assert (run.result(), h.calls(pay)) == (1, [1])


def test_a_request_that_lapses_as_its_node_drops_it_leaves_the_node_at_rest(h):
    run, other = h.start(fickle), rig.another_worker(h)
    first, second = run.wait().requests
    h.answer(first.id, "yes")
    rig.during(h, "changes_its_mind", lambda: (other.move_clock(61), other.sweep()))
    for _ in range(20):
        rig.worker(h).take_message()
    assert not h._store.redis.exists(KEYS.outbox), "the node is queued again and again"
    with pytest.raises(ConflictError):
        h.answer(second.id, "late")
    h.will_answer("yes")
    assert run.result() == "done"


def test_an_item_that_is_woken_twice_while_it_has_no_place_goes_on(h):
    run = h.start(narrow, ["asks", "naps"])
    h.will_answer("yes")
    assert run.result() == ["asks", "naps"]


@pytest.mark.parametrize("lost", [1, 2, 3])
def test_a_run_goes_on_from_what_redis_kept_when_it_loses_its_latest_writes(h, lost):
    run, redis = h.start(chain, [1, 2, 3, 4, 5]), h._store.redis
    rig.work_until(h, lambda: h.calls(pay) == [1])
    saved = rig.snapshot(redis)
    rig.work_until(h, lambda: len(h.calls(pay)) == 1 + lost)
    keys_before = {
        call.instance.input(): call.instance.idempotency_key for call in h._watch.calls if call.node.name == "pay"
    }
    rig.roll_back(redis, saved)
    assert run.result() == [1, 2, 3, 4, 5]
    assert run.info().state == {"paid": 5}
    for call in h._watch.calls:
        if call.node.name == "pay" and call.instance.input() in keys_before:
            assert call.instance.idempotency_key == keys_before[call.instance.input()]


async def twice(ctx: Context):
    return [await ctx.run_node(ask, 1), await ctx.run_node(ask, 2)]


two_questions = Workflow(name="two_questions", edges=[(START, twice)])


def test_an_answer_that_redis_lost_is_not_taken_from_a_workers_memory(h):
    run, redis = h.start(two_questions), h._store.redis
    (request,) = run.wait().requests
    saved = rig.snapshot(redis)
    h.answer(request.id, "approve")
    run.wait()
    rig.roll_back(redis, saved)
    h.answer(request.id, "refuse")
    h.will_answer("second")
    assert run.result() == ["refuse", "second"]


async def side_by_side(ctx: Context):
    async def settle(order):
        await ctx.run_node(ask, order)
        await ctx.run_node(pay, order)

    await asyncio.gather(settle("a"), settle("b"))


two_orders = Workflow(name="two_orders", edges=[(START, side_by_side)])


def test_a_payment_keeps_its_key_though_branches_end_in_another_order_after_a_rollback(h):
    run, redis, paid = h.start(two_orders), h._store.redis, set()
    h.replace(pay, lambda ctx, node_input: paid.add((node_input, ctx.idempotency_key)))
    requests = run.wait().requests
    saved = rig.snapshot(redis)
    for order in (requests, requests[::-1]):
        rig.roll_back(redis, saved)
        for request in order:
            h.answer(request.id, "yes")
            run.wait()
    assert len(paid) == len({key for _, key in paid}) == 2


@node(timeout=0.3)
def swallows_its_timeout():
    with contextlib.suppress(BaseException):
        time.sleep(30)
    return "swallowed"


stubborn = Workflow(name="stubborn", edges=[(START, swallows_its_timeout)])


def test_a_node_that_swallows_its_timeout_fails_though_its_process_paused_as_the_alarm_was_set(h, monkeypatch):
    set_alarm = signal.setitimer
    monkeypatch.setattr(signal, "setitimer", lambda *arguments: (set_alarm(*arguments), time.sleep(0.1))[0])
    assert "NodeTimeoutError" in (h.start(stubborn).wait().error or "")
