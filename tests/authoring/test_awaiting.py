"""A forgotten `await` fails the node before anything follows from it."""

import asyncio
import contextlib
import gc

import pytest

from orchestrator import START, RequestInput, Workflow


def approve():
    return RequestInput(response_schema=bool)


def pay():
    return "paid"


async def in_a_condition(ctx):
    if ctx.run_node(approve):
        await ctx.run_node(pay)


async def compared(ctx):
    with contextlib.suppress(Exception):
        if ctx.run_node(approve) == "no":
            return
    await ctx.run_node(pay)


async def discarded(ctx):
    ctx.sleep(3600)
    await ctx.run_node(pay)


def not_async(ctx):
    ctx.run_node(pay)


async def returned(ctx):
    return ctx.run_node(pay)


async def left_over(ctx):
    for call in [ctx.run_node(pay), ctx.run_node(pay)]:
        if await call:
            break
    asyncio.create_task(ctx.run_node(approve)).cancel()


FLOWS = {
    f: Workflow(name=f.__name__, edges=[(START, f)])
    for f in (in_a_condition, compared, discarded, not_async, returned, left_over)
}
flows = list(FLOWS.values())


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("parent", [in_a_condition, compared, discarded, not_async, returned])
def test_it_is_named_and_nothing_is_paid(h, parent):
    error = h.start(FLOWS[parent]).wait().error
    assert "`await`" in error and (parent is returned or "test_awaiting.py, line" in error)
    assert h.calls(pay) == []
    gc.collect()  # Python's own warning comes here, and not in some later test.


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_call_that_is_no_longer_needed_may_be_dropped(h):
    assert (h.start(FLOWS[left_over]).wait().status, len(h.calls(pay))) == ("completed", 1)
