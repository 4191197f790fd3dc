"""A parent looping on state that its children change resumes in the pass where it paused."""

from orchestrator import START, Context, Event, RequestInput, Workflow, node
from tests.support.probe import hit


def open_debt(node_input):
    return Event(state={"owed": node_input})


def ask(node_input):
    yield RequestInput(message=f"collect from {node_input}?")


def collect(ctx: Context, owed):
    hit("collect")
    ctx.state["owed"] = owed - 40
    return owed


@node(rerun_on_resume=True)
async def flow(ctx: Context):
    seen = []
    while ctx.state["owed"] > 0:
        seen.append(ctx.state["owed"])
        await ctx.run_node(ask, seen[-1])
        await ctx.run_node(collect)
    return seen


root = Workflow(name="state_loop_with_pause", edges=[(START, open_debt, flow)])
INPUT = 100
ANSWERS = {"collect from 100?": "yes", "collect from 60?": "yes", "collect from 20?": "yes"}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": [100, 60, 20],
    "state": {"owed": -20},
    "asked": ["collect from 100?", "collect from 20?", "collect from 60?"],
    "hits": {"collect": 3},
}
