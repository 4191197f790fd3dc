"""A parent that changes a child's result or its own input in place sees each change once."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def basket(node_input):
    hit("basket")
    return ["mug"]


def count(node_input):
    return len(node_input)


@node(rerun_on_resume=True)
async def flow(ctx: Context, node_input):
    items = await ctx.run_node(basket)
    sizes = []
    while node_input:
        items.append(node_input.pop())
        sizes.append(await ctx.run_node(count, items))
    return [items, sizes]


root = Workflow(name="dyn_parent_mutates_result", edges=[(START, flow)])
INPUT = ["pen", "cap"]
EXPECT = {"status": "completed", "output": [["mug", "cap", "pen"], [2, 3]], "hits": {"basket": 1}}
