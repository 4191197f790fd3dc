"""A leaf that was cancelled starts over when it is called again, also if it had not yet noticed the cancel."""

import asyncio
import time

from orchestrator import node
from tests.conformance.harness import case, hit, was_hit
from tests.conformance.steps import after, attempts, decline, hang, mark

STARTS_OVER = {"output": "in time", "hits": {"started": 2, "called_again": 1}}


def first_time(ctx):
    """The first time it blocks, so that its leaf cannot notice a cancel before the second call."""
    first = hit(ctx, "started") == 1
    while first and not was_hit(ctx, "called_again"):
        time.sleep(0.05)
    return first


async def hangs_at_first(ctx):
    return await hang() if first_time(ctx) else "in time"


def fails_at_first(ctx):
    if first_time(ctx):
        raise ConnectionError("the call that was given up")
    return "in time"


async def under_way(ctx, leaf=hangs_at_first, **options):
    """The task of a call whose leaf is running."""
    task = asyncio.create_task(ctx.run_node(leaf, **options))
    await ctx.run_node(after, "started")
    return task


async def call_again(ctx, leaf=hangs_at_first, **options):
    again = ctx.run_node(leaf, **options)
    return (await asyncio.gather(again, ctx.run_node(node(mark, name="called_again"))))[0]


@case(**STARTS_OVER)
async def starts_over_after_its_task_was_cancelled(ctx):
    task = await under_way(ctx, run_id="order")
    task.cancel()
    await asyncio.wait([task])
    return await call_again(ctx, run_id="order")


@case(**STARTS_OVER)
async def starts_over_after_the_cancelled_call_failed_late(ctx):
    task = await under_way(ctx, fails_at_first, run_id="order")
    task.cancel()
    await asyncio.wait([task])
    return await call_again(ctx, fails_at_first, run_id="order")


@case(**STARTS_OVER)
@node(retry_config=attempts(2))
async def starts_over_after_wait_for_gave_up(ctx):
    if ctx.attempt_count == 1:
        await asyncio.wait_for(await under_way(ctx), 0.1)
    return await call_again(ctx)


@case(**STARTS_OVER)
@node(retry_config=attempts(2))
async def starts_over_after_its_parents_own_error(ctx):
    if ctx.attempt_count == 1:
        await under_way(ctx, run_id="order")
        raise RuntimeError("own")
    return await call_again(ctx, run_id="order")


@case(output="in time", hits=STARTS_OVER["hits"] | {"decline 1": 1})
@node(retry_config=attempts(2))
async def starts_over_after_its_task_group_failed(ctx):
    if ctx.attempt_count == 1:
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.run_node(hangs_at_first))
            await ctx.run_node(after, "started")
            await ctx.run_node(decline, 1)
    return await call_again(ctx)


@case(**STARTS_OVER)
@node(retry_config=attempts(2), timeout=6)
async def starts_over_after_its_parents_timeout(ctx):
    if ctx.attempt_count == 1:
        await ctx.run_node(hangs_at_first)
    return await call_again(ctx)
