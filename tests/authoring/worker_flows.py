"""Flows for what only a real worker process can show."""

import ctypes
import os
import signal
import time

from orchestrator import START, Event, NodeTimeoutError, Workflow, node


def narrate(node_input):
    yield Event(message="begun")
    while not os.path.exists(node_input):
        time.sleep(0.05)
    yield "ended"


@node(timeout=0.3)
def sleeps():
    time.sleep(600)


@node(timeout=0.3)
def spins():
    while True:
        pass


@node(timeout=0.3)
def is_deaf():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM})
    ctypes.PyDLL(None).sleep(600)  # Keeps the interpreter lock too.


def echo(node_input):
    return node_input


async def outlast(ctx, node_input):
    try:
        await ctx.run_node({"sleeps": sleeps, "spins": spins, "is_deaf": is_deaf}[node_input])
    except NodeTimeoutError as error:
        return await ctx.run_node(echo, error.node_name)


async def nap(ctx):
    yield Event(message="asleep")
    began = ctx.now()
    await ctx.sleep(86400)
    yield (ctx.now() - began).days


async def save(ctx):
    return [await ctx.save_artifact("scan", content) for content in (b"one", b"two")]


async def load(ctx, node_input):
    import fsspec

    stored = fsspec.filesystem("memory").find("/bucket")
    return [len(stored), *[(await ctx.load_artifact("scan", version)).decode() for version in node_input]]


live = Workflow(name="live", edges=[(START, narrate)])
hung = Workflow(name="hung", edges=[(START, outlast)])
napping = Workflow(name="napping", edges=[(START, nap)])
quick = Workflow(name="quick", edges=[(START, echo)])
stored = Workflow(name="stored", edges=[(START, save, load)])
queued = Workflow(name="queued", edges=[(START, node(echo, queue="payments"))])
