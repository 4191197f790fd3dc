"""A parent's loop condition may read state that its children change."""

from orchestrator import START, Context, Event, Workflow, node
from tests.support.probe import hit


def collect(ctx: Context, owed):
    hit("collect")
    ctx.state["owed"] = owed - 40
    return owed


def open_debt(node_input):
    return Event(state={"owed": node_input})


@node(rerun_on_resume=True)
async def flow(ctx: Context):
    before = []
    while ctx.state["owed"] > 0:
        before.append(await ctx.run_node(collect))
    return before


root = Workflow(name="state_parent_loops_on_state", edges=[(START, open_debt, flow)])
INPUT = 100
EXPECT = {"status": "completed", "output": [100, 60, 20], "state": {"owed": -20}, "hits": {"collect": 3}}
