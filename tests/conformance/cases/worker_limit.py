"""max_parallel_workers bounds the items in flight."""

import asyncio

from orchestrator import START, Workflow, node
from tests.support.probe import hit


@node(parallel_worker=True, max_parallel_workers=2)
async def refund(node_input):
    began = hit("clock")
    await asyncio.sleep(0.3)
    return [node_input, began, hit("clock")]


def audit(node_input):
    peak = max(sum(began <= tick < ended for _, began, ended in node_input) for _, tick, _ in node_input)
    return {"orders": [span[0] for span in node_input], "within_limit": peak <= 2}


root = Workflow(name="worker_limit", edges=[(START, refund, audit)])
INPUT = ["A", "B", "C", "D", "E"]
EXPECT = {
    "status": "completed",
    "output": {"orders": ["A", "B", "C", "D", "E"], "within_limit": True},
    "hits": {"clock": 10},
}
