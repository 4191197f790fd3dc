"""Parents nest, a Workflow can be a dynamic child, and paths show the whole ancestry."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def tax(ctx: Context, node_input):
    hit("tax")
    return [node_input, ctx.node_path]


pricing = Workflow(name="pricing", edges=[(START, tax)])


@node(rerun_on_resume=True)
async def bill_customer(ctx: Context, node_input):
    return [await ctx.run_node(pricing, line) for line in node_input]


@node(rerun_on_resume=True)
async def bill_all(ctx: Context, node_input):
    return await asyncio.gather(*(ctx.run_node(bill_customer, lines) for lines in node_input))


root = Workflow(name="dyn_nested_parents", edges=[(START, bill_all)])
INPUT = [[1, 2], [3]]
EXPECT = {
    "status": "completed",
    "output": [
        [
            [1, "dyn_nested_parents@1/bill_all@1/bill_customer@1/pricing@1/tax@1"],
            [2, "dyn_nested_parents@1/bill_all@1/bill_customer@1/pricing@2/tax@1"],
        ],
        [[3, "dyn_nested_parents@1/bill_all@1/bill_customer@2/pricing@1/tax@1"]],
    ],
    "hits": {"tax": 3},
}
