"""A parent catches a child's failure by its own class, and compensates."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


class CardDeclined(Exception):
    pass


def charge(node_input):
    hit("charge")
    raise CardDeclined("insufficient funds")


def release(node_input):
    hit("release")
    return "released"


@node(rerun_on_resume=True)
async def checkout(ctx: Context, node_input):
    try:
        return await ctx.run_node(charge, node_input)
    except CardDeclined as cause:
        undone = await ctx.run_node(release, node_input)
        return [str(cause), undone]


root = Workflow(name="dyn_catch_child_error", edges=[(START, checkout)])
INPUT = "O-8"
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": ["insufficient funds", "released"], "hits": {"charge": 1, "release": 1}}
