"""Children may be started in an asyncio.TaskGroup."""

import asyncio

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def price(node_input):
    hit("price:" + node_input)
    return len(node_input)


@node(rerun_on_resume=True)
async def basket(ctx: Context, node_input):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(ctx.run_node(price, sku)) for sku in node_input]
    return [task.result() for task in tasks]


root = Workflow(name="dyn_task_group", edges=[(START, basket)])
INPUT = ["mug", "teapot"]
EXPECT = {"status": "completed", "output": [3, 6], "hits": {"price:mug": 1, "price:teapot": 1}}
