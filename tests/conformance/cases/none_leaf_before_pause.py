"""A child that returned nothing does not run again after a pause."""

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def send_money(node_input):
    hit("send_money")


def ask(node_input):
    yield RequestInput(message="close the case?")


@node(rerun_on_resume=True)
async def desk(ctx: Context, node_input):
    await ctx.run_node(send_money, node_input)
    return await ctx.run_node(ask)


root = Workflow(name="none_leaf_before_pause", edges=[(START, desk)])
INPUT = "R-20"
ANSWERS = {"close the case?": "yes"}
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": "yes", "asked": ["close the case?"], "hits": {"send_money": 1}}
