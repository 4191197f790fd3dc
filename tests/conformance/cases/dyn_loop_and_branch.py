"""A parent loops and branches on child results, and each child runs once."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def discount(node_input):
    hit(f"discount:{node_input}")
    return node_input - 15


@node
def affordable(node_input):
    hit("check")
    return node_input <= 60


@node(rerun_on_resume=True)
async def haggle(ctx: Context, node_input: int):
    price = node_input
    while not await ctx.run_node(affordable, price):
        price = await ctx.run_node(discount, node_input=price)
    return price


root = Workflow(name="dyn_loop_and_branch", edges=[(START, haggle)])
INPUT = 100
EXPECT = {
    "status": "completed",
    "output": 55,
    "hits": {"check": 4, "discount:100": 1, "discount:70": 1, "discount:85": 1},
}
