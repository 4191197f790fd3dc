"""A parent may cancel the loser of a race and finish with the winner."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


async def quote(node_input):
    await asyncio.sleep(1.5 if node_input == "slow" else 0)
    return node_input


def book(node_input):
    hit("book:" + node_input)
    return "booked " + node_input


@node(rerun_on_resume=True)
async def race(ctx: Context, node_input):
    tasks = [asyncio.create_task(ctx.run_node(quote, name)) for name in node_input]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    return await ctx.run_node(book, done.pop().result())


root = Workflow(name="dyn_first_completed_cancel", edges=[(START, race)])
INPUT = ["slow", "fast"]
EXPECT = {"status": "completed", "output": "booked fast", "hits": {"book:fast": 1}}
