"""Each item of a parallel worker can be a parent that pauses between two side effects."""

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


@node(parallel_worker=True, max_parallel_workers=2, rerun_on_resume=True)
async def handle(ctx: Context, node_input):
    order = await ctx.run_node(hold, node_input)
    return await ctx.run_node(pay, order) if await ctx.run_node(ask, order) else "kept " + order


root = Workflow(name="worker_parent_items", edges=[(START, handle)])
INPUT = ["A", "B", "C"]
ANSWERS = {"release A?": True, "release B?": False, "release C?": True}
EXPECT = {
    "status": "completed",
    "output": ["paid A", "kept B", "paid C"],
    "asked": ["release A?", "release B?", "release C?"],
    "hits": {"hold:A": 1, "hold:B": 1, "hold:C": 1, "pay:A": 1, "pay:C": 1},
}
