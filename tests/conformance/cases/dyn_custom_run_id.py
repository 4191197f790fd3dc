"""A custom run_id names the execution, uses up no number, and a repeat returns the first result."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def refund(ctx: Context, node_input):
    hit("refund")
    return [ctx.node_path, node_input]


@node(rerun_on_resume=True)
async def desk(ctx: Context, node_input):
    first = await ctx.run_node(refund, 10, run_id="order-7")
    again = await ctx.run_node(refund, 10, run_id="order-7")
    twins = await asyncio.gather(*(ctx.run_node(refund, 20, run_id="order-8") for _ in range(2)))
    return [first, again, twins, await ctx.run_node(refund, 30)]


root = Workflow(name="dyn_custom_run_id", edges=[(START, desk)])
INPUT = "go"
EXPECT = {
    "status": "completed",
    "output": [
        ["dyn_custom_run_id@1/desk@1/refund@order-7", 10],
        ["dyn_custom_run_id@1/desk@1/refund@order-7", 10],
        [["dyn_custom_run_id@1/desk@1/refund@order-8", 20], ["dyn_custom_run_id@1/desk@1/refund@order-8", 20]],
        ["dyn_custom_run_id@1/desk@1/refund@1", 30],
    ],
    "hits": {"refund": 3},
}
