"""Multi-step helpers that overtake each other each get their own children's results."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


async def reserve(node_input):
    hit("reserve:" + node_input)
    await asyncio.sleep(1.5 if node_input == "A" else 0)
    return node_input + ">reserved"


def charge(node_input):
    hit("charge:" + node_input[0])
    return node_input + ">charged"


def ship(node_input):
    hit("ship:" + node_input[0])
    return node_input + ">shipped"


async def fulfil(ctx, order):
    for step in (reserve, charge, ship):
        order = await ctx.run_node(step, order)
    return order


@node(rerun_on_resume=True)
async def batch(ctx: Context, node_input):
    return await asyncio.gather(*(fulfil(ctx, order) for order in node_input))


root = Workflow(name="dyn_gather_helpers", edges=[(START, batch)])
INPUT = ["A", "B", "C"]
EXPECT = {
    "status": "completed",
    "output": ["A>reserved>charged>shipped", "B>reserved>charged>shipped", "C>reserved>charged>shipped"],
    "hits": {
        "charge:A": 1,
        "charge:B": 1,
        "charge:C": 1,
        "reserve:A": 1,
        "reserve:B": 1,
        "reserve:C": 1,
        "ship:A": 1,
        "ship:B": 1,
        "ship:C": 1,
    },
}
