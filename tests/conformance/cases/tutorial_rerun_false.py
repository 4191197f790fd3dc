"""A node that says rerun_on_resume=False may not call children, and the error says why."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def pay(node_input):
    hit("pay")


@node(rerun_on_resume=False)
async def desk(ctx: Context, node_input):
    await ctx.run_node(pay, node_input)


root = Workflow(name="tutorial_rerun_false", edges=[(START, desk)])
INPUT = "O-3"
EXPECT = {"status": "failed", "error": "rerun_on_resume"}
