"""An ordinary node runs once per predecessor, one run at a time, and the last run gives the output."""

import asyncio

from orchestrator import START, Context, Workflow
from tests.support.probe import hit


def web(node_input):
    return "web"


async def store(node_input):
    await asyncio.sleep(1.5)
    return "store"


def book(ctx: Context, node_input):
    hit("book:" + node_input)
    ctx.state["booked"] = [*ctx.state.get("booked", []), node_input]
    return node_input


root = Workflow(name="graph_multi_trigger", edges=[(START, (web, store), book)])
INPUT = "today"
EXPECT = {
    "status": "completed",
    "output": "store",
    "state": {"booked": ["web", "store"]},
    "hits": {"book:store": 1, "book:web": 1},
}
