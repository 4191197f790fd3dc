"""gather(return_exceptions=True) gives successes and failures side by side."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def refund(node_input):
    hit(f"refund:{node_input}")
    if node_input < 0:
        raise ValueError("negative amount")
    return node_input


@node(rerun_on_resume=True)
async def batch(ctx: Context, node_input):
    results = await asyncio.gather(*(ctx.run_node(refund, n) for n in node_input), return_exceptions=True)
    return ["failed" if isinstance(r, Exception) else r for r in results]


root = Workflow(name="dyn_gather_return_exceptions", edges=[(START, batch)])
INPUT = [5, -1, 7]
EXPECT = {"status": "completed", "output": [5, "failed", 7], "hits": {"refund:-1": 1, "refund:5": 1, "refund:7": 1}}
