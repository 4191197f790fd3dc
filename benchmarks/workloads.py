"""The flows that are timed."""

import asyncio
import time

from orchestrator import START, Context, RequestInput, Workflow, node


def inc(node_input):
    return node_input + 1


def ask():
    return RequestInput(message="A number, please", response_schema=int)


def doze(node_input):
    time.sleep(0.05)
    return node_input + 1


async def slow_call(node_input):
    await asyncio.sleep(1)
    return node_input + 1


async def calls_at_once(ctx: Context, node_input):
    return await asyncio.gather(*(ctx.run_node(slow_call, x) for x in range(node_input)))


async def in_turn(ctx: Context, node_input):
    x = 0
    for _ in range(node_input):
        x = await ctx.run_node(inc, x)
    return x


async def at_once(ctx: Context, node_input):
    return await asyncio.gather(*(ctx.run_node(inc, x) for x in range(node_input)))


async def lookups(ctx: Context, node_input):
    found = await asyncio.gather(*(ctx.run_node(inc, node_input + k) for k in range(3)))
    return await ctx.run_node(inc, sum(found))


async def approval(ctx: Context, node_input):
    total = sum(await at_once(ctx, node_input))
    return await ctx.run_node(inc, total + await ctx.run_node(ask))


chain = Workflow(name="chain", edges=[(START, in_turn)])
fanout = Workflow(name="fanout", edges=[(START, at_once)])
calls = Workflow(name="calls", edges=[(START, calls_at_once)])
runs = Workflow(name="runs", edges=[(START, lookups)])
resume = Workflow(name="resume", edges=[(START, approval)])
items = Workflow(name="items", edges=[(START, node(inc, name="each", parallel_worker=True))])
slow_items = Workflow(name="slow_items", edges=[(START, node(doze, parallel_worker=True))])
question = Workflow(name="question", edges=[(START, ask)])
