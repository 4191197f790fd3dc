"""Two approvals opened together by a parent each get their own answer, given in reverse order."""

import asyncio

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def approve(node_input):
    hit("ask:" + node_input)
    yield RequestInput(message=f"{node_input} ok?")


def pay(node_input):
    hit("pay")
    return node_input


@node(rerun_on_resume=True)
async def cosign(ctx: Context, node_input):
    tasks = [asyncio.ensure_future(ctx.run_node(approve, role)) for role in node_input]
    await asyncio.wait(tasks)
    return await ctx.run_node(pay, [task.result() for task in tasks])


root = Workflow(name="ask_parallel_wait", edges=[(START, cosign)])
INPUT = ["manager", "finance"]
ANSWERS = {"finance ok?": "finance agrees", "manager ok?": "manager agrees"}
EXPECT = {
    "status": "completed",
    "output": ["manager agrees", "finance agrees"],
    "asked": ["finance ok?", "manager ok?"],
    "hits": {"ask:finance": 1, "ask:manager": 1, "pay": 1},
}
