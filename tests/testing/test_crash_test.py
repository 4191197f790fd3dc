"""The crash test finds what is unsafe, and passes what is safe."""

import itertools

import pytest

from orchestrator import START, Context, RequestInput, Workflow
from orchestrator.testing import Harness

ledger = []
tickets = itertools.count()


def quote(node_input):
    return node_input * 100


def approve(node_input):
    return RequestInput(message="Pay?", response_schema=bool)


def pay(node_input):
    ledger.append(node_input)


def pay_under_key(ctx: Context, node_input):
    if (ctx.idempotency_key, node_input) not in ledger:
        ledger.append((ctx.idempotency_key, node_input))


async def settle(ctx: Context, node_input):
    cents = await ctx.run_node(quote, node_input)
    if await ctx.run_node(approve):
        await ctx.run_node(pay, cents)
    return [cents, ctx.uuid(), ctx.random()]


async def unrepeatable(ctx: Context):
    await ctx.run_node(quote, next(tickets))


async def stamp(ctx: Context):
    await ctx.sleep(1)
    return ctx.now()


payment = Workflow(name="payment", edges=[(START, settle)])
careless = Workflow(name="careless", edges=[(START, unrepeatable)])
stamped = Workflow(name="stamped", edges=[(START, stamp)])


@pytest.fixture
def h():
    with Harness(__name__) as harness:
        harness.will_answer(True)
        yield harness


def test_a_payment_without_a_key_is_caught_at_its_one_unsafe_point(h):
    report = h.crash_test(payment, 2, reset=ledger.clear, observe=lambda: ledger)
    (change,) = report.changes
    assert change.differences == {"observed": ([200], [200, 200])}
    assert change.ran_again == ["payment@1/settle@1/pay@1"]
    assert change.crash.startswith("crash before commit") and change.crash.endswith("pay@1")
    assert "[200] became [200, 200]" in str(report)


def test_a_payment_under_its_key_passes(h):
    h.replace(pay, pay_under_key)
    report = h.crash_test(payment, 2, reset=ledger.clear, observe=lambda: ledger)
    assert report.baseline.output[0] == 200
    assert not report.changes, report
    assert report.ran_again == {"quote", "approve", "pay"}
    assert not any(trial.ran_again for trial in report.trials if "before" not in trial.crash)


def test_a_parent_that_does_not_replay_alike_is_caught(h):
    report = h.crash_test(careless)
    assert {trial.info.status for trial in report.changes} == {"stuck"}


def test_a_part_of_the_outcome_can_be_ignored(h):
    assert h.crash_test(stamped).changes
    assert not h.crash_test(stamped, ignore=["output"]).changes


def test_the_harness_own_runs_calls_and_script_are_left_alone(h):
    run = h.start(payment, 3)
    h.crash_test(payment, 2)
    assert run.result()[0] == 300
    assert h.calls(pay) == [300]
