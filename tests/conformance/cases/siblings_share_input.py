"""A branch that changes its input in place does not affect its sibling."""

import asyncio

from orchestrator import START, JoinNode, Workflow


def basket(node_input):
    return ["mug"]


def add_gift(node_input):
    node_input.append("gift")
    return len(node_input)


async def count(node_input):
    await asyncio.sleep(1.5)
    return len(node_input)


both = JoinNode(name="both")
root = Workflow(name="siblings_share_input", edges=[(START, basket, (add_gift, count), both)])
INPUT = "go"
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": {"add_gift": 2, "count": 1}}
