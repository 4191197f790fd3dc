"""A semaphore in the parent bounds how many children are in flight."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


async def charge(node_input):
    began = hit("clock")
    await asyncio.sleep(0.3)
    return [node_input, began, hit("clock")]


async def limited(ctx, gate, order):
    async with gate:
        return await ctx.run_node(charge, order)


@node(rerun_on_resume=True)
async def batch(ctx: Context, node_input):
    gate = asyncio.Semaphore(2)
    return await asyncio.gather(*(limited(ctx, gate, order) for order in node_input))


def audit(node_input):
    peak = max(sum(began <= tick < ended for _, began, ended in node_input) for _, tick, _ in node_input)
    return {"orders": [span[0] for span in node_input], "within_limit": peak <= 2}


root = Workflow(name="dyn_semaphore", edges=[(START, batch, audit)])
INPUT = ["A", "B", "C", "D", "E"]
EXPECT = {
    "status": "completed",
    "output": {"orders": ["A", "B", "C", "D", "E"], "within_limit": True},
    "hits": {"clock": 10},
}
