"""A child sees what its parent wrote before the call, and the parent sees what the child wrote."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def apply_rate(ctx: Context, node_input, rate):
    hit(f"rate:{rate}")
    ctx.state["total"] = ctx.state.get("total", 0) + node_input * rate
    return rate


@node(rerun_on_resume=True)
async def flow(ctx: Context, node_input):
    seen = []
    for rate in (2, 3):
        ctx.state["rate"] = rate
        await ctx.run_node(apply_rate, node_input)
        seen.append(ctx.state["total"])
    return seen


root = Workflow(name="state_parent_and_child", edges=[(START, flow)])
INPUT = 10
EXPECT = {
    "status": "completed",
    "output": [20, 50],
    "state": {"rate": 3, "total": 50},
    "hits": {"rate:2": 1, "rate:3": 1},
}
