"""With max_concurrency=1, parallel branches never overlap."""

import asyncio

from orchestrator import START, JoinNode, Workflow, node
from tests.support.probe import hit


async def alone(node_input):
    began = hit("clock")
    await asyncio.sleep(0.3)
    return hit("clock") == began + 1


ledger = node(alone, name="ledger")
stock = node(alone, name="stock")
tax = node(alone, name="tax")
done = JoinNode(name="done")
root = Workflow(name="graph_max_concurrency", max_concurrency=1, edges=[(START, (ledger, stock, tax), done)])
INPUT = "close"
EXPECT = {"status": "completed", "output": {"ledger": True, "stock": True, "tax": True}, "hits": {"clock": 6}}
