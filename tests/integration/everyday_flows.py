"""Flows for what a worker has to do with any supported Celery and any start method."""

import asyncio
import multiprocessing
import os
import time
from pathlib import Path

from orchestrator import START, RequestInput, Workflow, node
from tests.support import probe

IMPORTED_BY = os.getpid()


def was_spawned():
    return os.getpid() == IMPORTED_BY


@node(parallel_worker=True)
async def meet(node_input: int):
    """Ends only once all five are in flight."""
    probe.hit(f"meet {node_input}")
    while sum(name.startswith("meet") for name in probe.counts(Path(os.environ["PROBE_DIR"]), __name__)) < 5:
        await asyncio.sleep(0.05)
    return node_input


def die_once():
    if not (mark := Path(os.environ["PROBE_DIR"], "died")).exists():
        mark.touch()
        os._exit(1)
    return "survived"


def ask():
    return RequestInput(response_schema=int)


def in_processes():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.map(abs, [-1, -2])


@node(timeout=0.5)
def hang():
    time.sleep(600)


async def everything(ctx):
    await ctx.sleep(0.01)
    return [await ctx.run_node(child) for child in (ask, die_once, in_processes)]


spawned = Workflow(name="spawned", edges=[(START, was_spawned)])
overlapping = Workflow(name="overlapping", edges=[(START, meet)])
eventful = Workflow(name="eventful", edges=[(START, everything)])
hanging = Workflow(name="hanging", edges=[(START, hang)])
