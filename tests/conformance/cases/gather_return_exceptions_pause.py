"""A pause inside gather(return_exceptions=True) waits for the answer and is not handed over as a result."""

import asyncio

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def ask(node_input):
    yield RequestInput(message="approve?")


def record(node_input):
    hit("record:" + node_input)
    return node_input


@node(rerun_on_resume=True)
async def desk(ctx: Context, node_input):
    (vote,) = await asyncio.gather(ctx.run_node(ask), return_exceptions=True)
    return await ctx.run_node(record, "approved" if vote else "rejected")


root = Workflow(name="gather_return_exceptions_pause", edges=[(START, desk)])
INPUT = "R-25"
ANSWERS = {"approve?": False}
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": "rejected", "asked": ["approve?"], "hits": {"record:rejected": 1}}
