"""A parent may call itself, with more parents waiting than there are worker slots."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def price(node_input):
    hit("price:" + node_input)
    return len(node_input)


@node(rerun_on_resume=True)
async def bundle(ctx: Context, node_input):
    if isinstance(node_input, str):
        return await ctx.run_node(price, node_input)
    return sum(await asyncio.gather(*(ctx.run_node(bundle, part) for part in node_input)))


root = Workflow(name="dyn_recursion", edges=[(START, bundle)])
INPUT = ["mug", ["tray", [[["spoon"]], "teapot"]], []]
EXPECT = {
    "status": "completed",
    "output": 18,
    "hits": {"price:mug": 1, "price:spoon": 1, "price:teapot": 1, "price:tray": 1},
}
