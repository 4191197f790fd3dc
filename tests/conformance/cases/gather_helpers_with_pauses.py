"""Multi-step helpers that each pause keep their own results when answered out of order."""

import asyncio

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def hold(node_input):
    hit("hold:" + node_input)
    return node_input


def ask(node_input):
    yield RequestInput(message=f"release {node_input}?")


def pay(node_input):
    hit("pay:" + node_input)
    return "paid " + node_input


def confirm(node_input):
    yield RequestInput(message=f"tell customer {node_input}?")


async def handle(ctx, order):
    await ctx.run_node(ask, await ctx.run_node(hold, order))
    return await ctx.run_node(pay, order)


@node(rerun_on_resume=True)
async def batch(ctx: Context, node_input):
    paid = await asyncio.gather(*(handle(ctx, order) for order in node_input))
    await ctx.run_node(confirm, "now")
    return paid


root = Workflow(name="gather_helpers_with_pauses", edges=[(START, batch)])
INPUT = ["B", "A"]
ANSWERS = {"release A?": "yes", "release B?": "yes", "tell customer now?": "yes"}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": ["paid B", "paid A"],
    "asked": ["release A?", "release B?", "tell customer now?"],
    "hits": {"hold:A": 1, "hold:B": 1, "pay:A": 1, "pay:B": 1},
}
