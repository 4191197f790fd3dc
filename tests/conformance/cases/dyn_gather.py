"""gather returns child results in call order, whichever finishes first."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


async def quote(node_input):
    hit(node_input["carrier"])
    await asyncio.sleep(node_input["wait"])
    return node_input["carrier"]


@node(rerun_on_resume=True)
async def compare(ctx: Context, node_input):
    return await asyncio.gather(*(ctx.run_node(quote, q, use_sub_branch=True) for q in node_input))


root = Workflow(name="dyn_gather", edges=[(START, compare)])
INPUT = [{"carrier": "sea", "wait": 1.5}, {"carrier": "air", "wait": 0}, {"carrier": "road", "wait": 0}]
EXPECT = {"status": "completed", "output": ["sea", "air", "road"], "hits": {"air": 1, "road": 1, "sea": 1}}
