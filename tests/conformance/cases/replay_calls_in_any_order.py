"""Concurrent calls keep their own results although each replay makes them in another order."""

import asyncio
import random

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def pay(node_input):
    hit("pay:" + node_input)
    return "paid " + node_input


def ask(node_input):
    yield RequestInput(message="close?")


@node(rerun_on_resume=True)
async def desk(ctx: Context, node_input):
    orders = random.SystemRandom().sample(node_input, len(node_input))  # stands for the order of a set of tasks
    receipts = await asyncio.gather(*(ctx.run_node(pay, order) for order in orders))
    await ctx.run_node(ask)
    return dict(zip(orders, receipts, strict=False))


root = Workflow(name="replay_calls_in_any_order", edges=[(START, desk)])
INPUT = list("ABCDE")
ANSWERS = {"close?": "yes"}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": {o: "paid " + o for o in INPUT},
    "asked": ["close?"],
    "hits": {"pay:" + o: 1 for o in INPUT},
}
