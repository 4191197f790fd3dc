import asyncio

import pytest

from orchestrator import START, ConflictError, Context, NodeTimeoutError, RequestInput, RetryConfig, Workflow, node
from orchestrator.testing._worker import Crash
from tests.faults import rig


def pay(node_input):
    return node_input


def tidy(node_input):
    return node_input


def ask(node_input):
    return RequestInput(message="Pay?", timeout=60)


async def settle(ctx: Context, node_input):
    try:
        return await ctx.run_node(pay, await ctx.run_node(ask) if node_input == "asks" else node_input)
    finally:
        await ctx.run_node(tidy, node_input)


@node(retry_config=RetryConfig(max_attempts=2))
async def slips(ctx: Context):
    await asyncio.gather(ctx.run_node(pay, "numbered"), ctx.run_node(pay, "named", run_id="order-1"))
    if ctx.attempt_count == 1:
        raise ValueError("the parent's own error")


@node(timeout=100)
async def slow(ctx: Context):
    await ctx.run_node(pay, "first")
    await ctx.sleep(150)


batch = Workflow(name="batch", edges=[(START, node(settle, parallel_worker=True))])
items = Workflow(name="items", edges=[(START, node(pay, parallel_worker=True))])
approval = Workflow(name="approval", edges=[(START, ask, pay)])
slipping = Workflow(name="slipping", edges=[(START, slips)])
overrun = Workflow(name="overrun", edges=[(START, slow)])


def test_cancelling_a_wide_run_stops_it_at_once_though_it_is_cleared_in_rounds(h):
    run = h.start(items, list(range(1500)))
    rig.work_until(h, lambda: h.calls(pay))
    run.cancel()
    assert rig.statuses(h, run, "pay")["queued"]
    rig.drain(rig.worker(h))
    assert (run.wait().status, h.calls(pay)) == ("cancelled", [0])
    rig.assert_at_rest(h)


def test_a_cancel_runs_no_finally(h):
    run = h.start(batch, ["asks"])
    run.wait()
    run.cancel()
    run.cancel()
    assert (run.wait().status, h.calls(tidy)) == ("cancelled", [])


def test_only_an_open_run_is_cancelled_and_only_a_failed_or_stuck_one_retried(h):
    done, waiting, cancelled = h.start(items, []), h.start(approval), h.start(approval)
    cancelled.cancel()
    h.skip()
    for action, status in [
        (done.cancel, "completed"),
        (done.retry, "completed"),
        (waiting.retry, "waiting"),
        (cancelled.retry, "cancelled"),
    ]:
        with pytest.raises(ConflictError, match=f"is {status}"):
            action()


def test_a_retry_repeats_only_what_failed_and_under_its_first_key(h):
    seen = []

    def gateway(ctx, node_input):
        seen.append((node_input, ctx.idempotency_key))
        if [item for item, _ in seen].count(5) == 1 and node_input == 5:
            raise ConnectionError("down")
        return node_input

    h.replace(pay, gateway)
    run = h.start(items, list(range(30)))
    assert run.wait().error == "ConnectionError: down"
    assert len(seen) < 30
    run.retry()
    assert run.result() == list(range(30))
    assert sorted(h.calls(pay)) == sorted([*range(30), 5])
    assert len(set(seen)) == 30


def test_a_retry_keeps_an_answer_and_opens_an_unanswered_request_again(h):
    h.replace(pay, lambda node_input: 1 / 0 if node_input == "fails" else node_input)
    run = h.start(batch, ["asks", "asks"])
    first, second = run.wait().requests
    h.answer(first.id, "fails")
    assert (run.wait().status, h.requests()) == ("failed", [])
    h.replace(pay, lambda node_input: node_input)
    run.retry()
    assert [request.id for request in run.wait().requests] == [second.id]
    h.answer(second.id, "yes")
    assert run.result() == ["fails", "yes"]


def test_a_retry_gives_a_lapsed_request_its_whole_time_again(h):
    run = h.start(approval)
    h.skip(61)
    assert run.info().error.startswith(NodeTimeoutError.__name__)
    run.retry()
    h.skip(30)
    h.will_answer("yes")
    assert run.result() == "yes"


def test_a_parents_own_error_repeats_its_children_unless_they_have_a_run_id(h):
    h.start(slipping).result()
    assert sorted(h.calls(pay)) == ["named", "numbered", "numbered"]


def test_a_parents_timeout_keeps_its_finished_children(h):
    run = h.start(overrun)
    assert "timeout of 100 s" in run.wait().error
    run.retry()
    run.wait()
    assert h.calls(pay) == ["first"]


def test_five_losses_in_a_row_fail_a_node_and_a_retry_starts_the_count_over(h):
    crashes = iter(range(9))

    def on_commit(lease, moment):
        if lease.execution["name"] == "pay" and moment == "before" and next(crashes, None) is not None:
            raise Crash

    rig.worker(h).on_commit = on_commit
    h.will_answer("yes")
    run = h.start(approval)
    assert "pay lost its worker 5 times" in run.wait().error
    run.retry()
    assert (run.result(), len(h.calls(pay))) == ("yes", 10)
