"""Also loaded by the first release, for which its nodes have no limits, as in the code of before a deploy."""

import asyncio
import time

import orchestrator
from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit

IS_RELEASE = not hasattr(orchestrator, "Limit")


def key_of(item):
    return item[0]


def limited(name, **fields):
    return {} if IS_RELEASE else {"limits": [orchestrator.Limit(name, **fields)]}


async def work(node_input):
    key, seconds = node_input
    hit(f"{time.time()} 1 {key} {'release' if IS_RELEASE else 'new'}")
    await asyncio.sleep(seconds)
    hit(f"{time.time()} -1 {key} {'release' if IS_RELEASE else 'new'}")


def each(name, **options):
    return Workflow(name=name, edges=[(START, node(work, name=f"{name}_item", parallel_worker=True, **options))])


async def hold(ctx: Context, node_input):
    await ctx.run_node(work, node_input)
    await ctx.sleep(node_input[1] * 1000)


free = each("free")
paced = each("paced", **limited("pace", rate=10, per=0.5))
keyed = each("keyed", **limited("keyed", concurrency=3, key=key_of))
locked = Workflow(name="locked", edges=[(START, hold)], **limited("lock", concurrency=1, key=key_of))
