"""The flows that benchmarks/limits.py times."""

import time

from benchmarks.workloads import doze, inc
from orchestrator import START, Limit, Workflow, node

RATE = 25


def stamp(node_input):
    return time.time()


async def async_inc(node_input):
    return node_input + 1


def key_of(item):
    return item % 10_000


def each(name, body, *limits):
    return Workflow(name=name, edges=[(START, node(body, name=f"{name}_item", parallel_worker=True, limits=limits))])


paced = each("paced", stamp, Limit("gateway", rate=RATE))
rationed = each("rationed", inc, Limit("ration", rate=1, per=86400))
keyed = each("keyed", inc, Limit("each_key", rate=1, per=86400, key=key_of))
roomy = Limit("roomy", rate=10**9, concurrency=10**6)
roomy_items = each("roomy_items", inc, roomy)
async_items = each("async_items", async_inc)
roomy_async_items = each("roomy_async_items", async_inc, roomy)
batch = each("batch", doze)
six_steps = Workflow(name="six_steps", edges=[(START, *(node(inc, name=f"step_{n}") for n in range(6)))])
