"""Faults that users of other workflow engines have reported, each as the smallest flow that would show it here.

Those that need processes are in test_drills.py and test_hazards.py. Those about agents and traces are with the
tests of those parts.
"""

import asyncio
import gc
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import (
    START,
    ConflictError,
    Context,
    Event,
    InvalidAnswerError,
    JoinNode,
    NodeError,
    NotFoundError,
    RequestInput,
    Workflow,
    node,
    steps,
)
from orchestrator.testing import Harness
from orchestrator.testing._worker import Crash
from tests.faults import rig
from tests.support.cluster import KEYS


@pytest.fixture(params=[256, 0], ids=["cached", "replayed"])
def h(request):
    with Harness(__name__, replay_cache=request.param) as harness:
        yield harness


def flow(name, *chain):
    return Workflow(name=name, edges=[(START, *chain)])


def pay(node_input):
    return f"paid {node_input}"


def ask(node_input):
    return RequestInput(interrupt_id="same", message=str(node_input), response_schema=bool)


def answer(h, run, message, value=True, by="ana"):
    """After a restart."""
    (request,) = [request for request in run.wait().requests if request.message == message]
    h.deploy()
    h.answer(request.id, value, by=by)
    return request


def open_messages(run):
    return [request.message for request in run.wait().requests]


def verdict(node_input):
    return Event(output="draft", route=node_input)


def revise(node_input):
    return node_input


review_loop = Workflow(
    name="review_loop", edges=[(START, ask, verdict), (verdict, {True: pay, False: revise}), (revise, ask)]
)


def test_a_review_loop_survives_every_resume_and_a_reused_id_hides_no_prompt(h):
    run = h.start(review_loop, "draft")
    requests = [answer(h, run, "draft", value) for value in (False, False, True)]
    assert run.result() == "paid draft"
    assert (len({request.id for request in requests}), len(h.calls(revise)), len(h.calls(pay))) == (3, 2, 1)


async def ask_twice(ctx: Context):
    return [await ctx.run_node(ask, "again?") for _ in range(2)]


twice = flow("twice", ask_twice)


def test_a_used_answer_does_not_settle_the_next_question(h):
    rig.worker(h).doubling = True
    run = h.start(twice)
    first = answer(h, run, "again?")
    (second,) = run.wait().requests
    h.answer(first.id, True, by="ana")
    h.deploy()
    h.skip(3600)
    assert [request.id for request in run.wait().requests] == [second.id] != [first.id]
    h.answer(second.id, False)
    assert run.result() == [True, False]


paying = flow("paying", node(pay, parallel_worker=True))


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_clean_parallel_run_leaves_no_warning_task_or_lease(h, count, caplog):
    gc.collect()
    with warnings.catch_warnings(record=True, action="always") as caught:
        info = h.start(paying, list(range(count))).wait()
        gc.collect()
    assert (info.output, info.warnings) == ([f"paid {n}" for n in range(count)], [])
    assert (caught, caplog.records) == ([], [])
    rig.assert_at_rest(h)


async def approve_and_pay(ctx: Context, node_input):
    if node_input in "ac" or await ctx.run_node(ask, node_input):
        return await ctx.run_node(pay, node_input)
    return f"refused {node_input}"


approval = flow("approval", approve_and_pay)


def test_an_approval_after_a_cancel_is_refused(h):
    run = h.start(approval, "b")
    (request,) = run.wait().requests
    run.cancel()
    assert h.requests() == []
    with pytest.raises(ConflictError, match="cancelled"):
        h.answer(request.id, True)
    assert (run.wait().status, h.calls(pay)) == ("cancelled", [])


async def fan_out(ctx: Context, node_input):
    results = await asyncio.gather(*(ctx.run_node(approve_and_pay, item) for item in node_input))
    return {"input": node_input, "results": results}


gathered = flow("gathered", fan_out)
batch = flow("batch", node(approve_and_pay, parallel_worker=True))


def test_a_resumed_parent_sees_its_own_input(h):
    run = h.start(gathered, list("abc"))
    answer(h, run, "b")
    assert run.result() == {"input": list("abc"), "results": ["paid a", "paid b", "paid c"]}


def test_a_paused_item_holds_up_no_other_and_leaves_no_gap(h):
    run = h.start(batch, list("abc"))
    assert (run.wait().output, h.calls(pay)) == (None, ["a", "c"])
    answer(h, run, "b")
    assert run.result() == ["paid a", "paid b", "paid c"]


@node(parallel_worker=True)
def odd_fails(node_input):
    if node_input % 2:
        raise ValueError(f"item {node_input}")
    return node_input


async def report_failure(ctx: Context, node_input):
    try:
        await ctx.run_node(odd_fails, node_input)
    except ValueError as error:
        for _ in range(20):
            await ctx.run_node(revise, str(error))


failing = flow("failing", report_failure)


def test_parallel_failures_surface_alike_on_every_replay(h):
    run = h.start(failing, [2, 1, 3])
    assert run.wait().status == "completed"
    assert h.calls(revise) == ["item 1"] * 20
    assert rig.statuses(h, run, "odd_fails")["completed"] == 1


def test_a_cancel_in_mid_batch_is_never_success_and_keeps_what_was_paid(h):
    run = h.start(paying, list(range(40)))
    rig.work_until(h, lambda: len(h.calls(pay)) == 3)
    run.cancel()
    info = run.wait()
    assert (info.status, info.output, len(h.calls(pay))) == ("cancelled", None, 3)
    assert rig.statuses(h, run, "pay") == {"completed": 3, "cancelled": 38}


def test_two_answers_at_once_make_one_decision(h):
    run = h.start(approval, "b")
    (request,) = run.wait().requests

    def wins(value):
        try:
            h.answer(request.id, value, by=f"says {value}")
        except ConflictError as error:
            assert f"says {not value}" in str(error)
            return False
        return True

    with ThreadPoolExecutor(2) as pool:
        yes, no = pool.map(wins, [True, False])
    assert yes != no and wins(yes)
    assert (run.result(), len(h.calls(pay))) == (("paid b", 1) if yes else ("refused b", 0))


async def ask_both(ctx: Context):
    return await asyncio.gather(ctx.run_node(ask, "x"), ctx.run_node(ask, "y"))


both = flow("both", ask_both)
nested = flow("nested", both)


def test_parallel_requests_have_their_own_ids_and_answers(h):
    run = h.start(both)
    assert answer(h, run, "y", True).id != answer(h, run, "x", False).id
    assert run.result() == [False, True]


def test_an_answer_with_no_id_a_wrong_id_or_a_bad_body_settles_nothing(h):
    run = h.start(nested)
    request = run.wait().requests[0]
    for id in (None, "", "same", run.id, request.id[:-1], request.id.partition("-")[0]):
        with pytest.raises(NotFoundError):
            h.answer(id, True)
    with pytest.raises(InvalidAnswerError):
        h.answer(request.id, {"approve": "perhaps"})
    assert open_messages(run) == ["x", "y"]


branches = Workflow(name="branches", edges=[(START, (ask, ask_twice), JoinNode(name="join"))])


def test_an_answered_request_does_not_fire_again_beside_an_open_one(h):
    run = h.start(branches, "once?")
    answer(h, run, "once?")
    for _ in range(2):
        assert open_messages(run) == ["again?"]
        answer(h, run, "again?")
    assert run.result() == {"ask": True, "ask_twice": [True, True]}
    assert h.calls(ask).count("once?") == 1


left, right, meet = node(revise, name="left"), node(revise, name="right"), JoinNode(name="meet")
either = Workflow(
    name="either", edges=[(START, verdict, {"l": left, "r": right}), (left, meet), (right, meet), (meet, pay)]
)


def test_a_join_behind_a_skipped_branch_is_named(h):
    (warning,) = h.start(either, "l").wait().warnings
    assert "meet" in warning and "right" in warning
    assert h.calls(pay) == []


def finish_in_reverse(h):
    """Always the newest message first."""
    while message := h._store.redis.lpop(KEYS.outbox):
        rig.worker(h).handle(message)


async def two_chains(ctx: Context):
    async def chain(order):
        return await ctx.run_node(pay, await ctx.run_node(revise, order))

    results = await asyncio.gather(chain("first"), chain("second"))
    await ctx.run_node(ask, "done?")
    return results


chains = flow("chains", two_chains)


def test_gathered_chains_that_finish_in_reverse_keep_their_own_results(h):
    run = h.start(chains)
    finish_in_reverse(h)
    answer(h, run, "done?")
    assert (run.result(), h.calls(pay)) == (["paid first", "paid second"], ["second", "first"])


class Declined(Exception):
    def __init__(self, *, code, hint):
        super().__init__(f"declined with {code}")
        self.code, self.hint = code, hint


def decline():
    raise Declined(code=51, hint="funds")


async def catch_declined(ctx: Context):
    try:
        await ctx.run_node(decline)
    except Declined as error:
        await ctx.run_node(ask, "go on?")
        await ctx.run_node(pay, f"{error.code} {error.hint}")
        raise


declining = flow("declining", catch_declined)


def test_an_error_with_required_keywords_is_read_back(h):
    run = h.start(declining)
    answer(h, run, "go on?")
    with pytest.raises(NodeError, match="Declined: declined with 51"):
        run.result()
    assert h.calls(pay) == ["51 funds"]


async def first_of_five(ctx: Context):
    tasks = [asyncio.create_task(ctx.run_node(revise, n)) for n in range(5)]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    order = [task.result() for task in done] + [await task for task in pending]
    order += [await task for task in asyncio.as_completed([ctx.run_node(revise, n) for n in range(5)])]
    await ctx.run_node(pay, order)
    await ctx.run_node(ask, "done?")
    return order


racing = flow("racing", first_of_five)


def test_wait_and_as_completed_replay_with_the_same_winner(h):
    run = h.start(racing)
    finish_in_reverse(h)
    answer(h, run, "done?")
    assert [run.result()] == h.calls(pay) == [[4, 0, 1, 2, 3, 4, 3, 2, 1, 0]]


def release(node_input):
    return node_input


async def hold(ctx: Context, node_input):
    try:
        await ctx.run_node(ask, node_input)
    finally:
        await ctx.run_node(release, node_input)


holding = flow("holding", hold)


def test_a_discarded_parent_does_not_run_its_finally(h):
    one, other = h.start(holding, "one"), h.start(holding, "other")
    h.skip()
    h.deploy()
    gc.collect()
    h.skip()
    assert h.calls(release) == []
    answer(h, one, "one")
    assert (one.wait().status, other.wait().status, h.calls(release)) == ("completed", "waiting", ["one"])
    assert not rig.statuses(h, other, "release")


def ask_briefly():
    return RequestInput(message="quick?", response_schema=str, timeout=60, default="deadline")


deadline = flow("deadline", ask_briefly, pay, ask)


@pytest.mark.parametrize(("seconds", "winner"), [(30, "person"), (61, "deadline")])
def test_an_answer_and_its_deadline_have_one_winner_though_no_worker_has_swept(h, seconds, winner):
    run = h.start(deadline)
    (request,) = run.wait().requests
    rig.worker(h).move_clock(seconds)
    try:
        h.answer(request.id, "person")
    except ConflictError:
        assert winner == "deadline"
    rig.worker(h).move_clock(60)
    answer(h, run, f"paid {winner}")
    assert (run.wait().status, h.calls(pay)) == ("completed", [winner])


class Interview(steps.Workflow):
    @steps.step
    async def begin(self, event: steps.StartEvent) -> steps.InputRequiredEvent:
        Interview.ran.append("begin")
        return steps.InputRequiredEvent(prefix="name?")

    @steps.step
    async def hear(self, event: steps.HumanResponseEvent) -> steps.InputRequiredEvent | steps.StopEvent:
        Interview.ran.append(event.response)
        return steps.InputRequiredEvent(prefix="town?") if event.response == "Ana" else steps.StopEvent(result="done")


def test_a_restart_between_two_questions_repeats_no_step(h, monkeypatch):
    monkeypatch.setattr(Interview, "ran", [], raising=False)
    run = h.start(Interview)
    answer(h, run, "name?", {"response": "Ana"})
    answer(h, run, "town?", {"response": "Oslo"})
    assert (run.result(), Interview.ran) == ("done", ["begin", "Ana", "Oslo"])


async def sleep_then_pay(ctx: Context):
    await ctx.sleep(7200)
    return await ctx.run_node(pay, 1)


delayed = flow("delayed", sleep_then_pay)


def test_a_long_delay_with_every_message_doubled_pays_once_and_not_early(h):
    rig.worker(h).doubling = True
    run = h.start(delayed)
    h.skip(7000)
    assert h.calls(pay) == []
    assert (run.result(), h.calls(pay)) == ("paid 1", [1])


async def descend(ctx: Context, node_input):
    inner = ctx.run_node(descend, node_input - 1) if node_input else ctx.run_node(decline)
    await asyncio.gather(ctx.sleep(3600), ctx.run_node(ask, node_input), inner)


deep_failure = flow("deep_failure", descend)


def test_a_failure_deep_inside_gathers_reaches_the_top_and_leaves_nothing_polling(h):
    assert h.start(deep_failure, 2).wait().error == "Declined: declined with 51"
    rig.assert_at_rest(h)


def test_a_crash_after_the_ledger_accepts_a_payment_repeats_it_under_the_same_key(h):
    ledger = {}
    h.replace(pay, lambda ctx, node_input: ledger.setdefault(ctx.idempotency_key, node_input))

    def crash():
        raise Crash

    rig.during(h, "pay", crash)
    assert h.start(approval, "a").result() == "a"
    assert (h.calls(pay), list(ledger.values())) == (["a", "a"], ["a"])
