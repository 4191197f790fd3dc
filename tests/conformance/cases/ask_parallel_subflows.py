"""Two nested workflows under gather each pause, and each resumes with its own answer."""

import asyncio

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def hold(node_input):
    hit("hold:" + node_input)
    return node_input


def ask(node_input):
    yield RequestInput(message=f"release {node_input}?")


approval = Workflow(name="approval", edges=[(START, hold, ask)])


@node(rerun_on_resume=True)
async def batch(ctx: Context, node_input):
    return await asyncio.gather(*(ctx.run_node(approval, order) for order in node_input))


root = Workflow(name="ask_parallel_subflows", edges=[(START, batch)])
INPUT = ["B", "A"]
ANSWERS = {"release A?": "A free", "release B?": "B held"}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": ["B held", "A free"],
    "asked": ["release A?", "release B?"],
    "hits": {"hold:A": 1, "hold:B": 1},
}
