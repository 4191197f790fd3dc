"""Helpers that overtook each other before a pause still hold their own results after it."""

import asyncio

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


async def reserve(node_input):
    await asyncio.sleep(1.5 if node_input == "A" else 0)
    return node_input


def charge(node_input):
    hit("charge:" + node_input)
    return "charged " + node_input


def ask(node_input):
    yield RequestInput(message="ship them?")


async def fulfil(ctx, order):
    return await ctx.run_node(charge, await ctx.run_node(reserve, order))


@node(rerun_on_resume=True)
async def batch(ctx: Context, node_input):
    charged = await asyncio.gather(*(fulfil(ctx, order) for order in node_input))
    await ctx.run_node(ask)
    return charged


root = Workflow(name="ask_after_overtaking_helpers", edges=[(START, batch)])
INPUT = ["A", "B"]
ANSWERS = {"ship them?": "yes"}
EXPECT = {
    "status": "completed",
    "output": ["charged A", "charged B"],
    "asked": ["ship them?"],
    "hits": {"charge:A": 1, "charge:B": 1},
}
