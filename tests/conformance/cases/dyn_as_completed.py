"""as_completed yields children in the order in which they finished."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


async def settle(node_input):
    await asyncio.sleep(1.5 if node_input == "bank" else 0)
    return node_input


def post(node_input):
    return f"{hit('post')}:{node_input}"


@node(rerun_on_resume=True)
async def ledger(ctx: Context, node_input):
    tasks = [asyncio.ensure_future(ctx.run_node(settle, rail)) for rail in node_input]
    return [await ctx.run_node(post, await done) for done in asyncio.as_completed(tasks)]


root = Workflow(name="dyn_as_completed", edges=[(START, ledger)])
INPUT = ["bank", "card"]
EXPECT = {"status": "completed", "output": ["1:card", "2:bank"], "hits": {"post": 2}}
