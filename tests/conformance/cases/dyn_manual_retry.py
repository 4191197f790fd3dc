"""Calling a failed child again in a try/except loop is a new execution."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def charge(ctx: Context, node_input):
    if hit("charge") < 3:
        raise ConnectionError("gateway busy")
    return ctx.run_id


@node(rerun_on_resume=True)
async def checkout(ctx: Context, node_input):
    for failures in range(5):
        try:
            return [failures, await ctx.run_node(charge, node_input)]
        except Exception:
            continue


root = Workflow(name="dyn_manual_retry", edges=[(START, checkout)])
INPUT = "O-10"
EXPECT = {"status": "completed", "output": [2, "3"], "hits": {"charge": 3}}
