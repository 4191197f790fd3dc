"""The flows that real workers run in the drills."""

import asyncio
import builtins
import ctypes
import os
import pathlib
import signal
import time

from pydantic import BaseModel, Field

from orchestrator import START, Context, Event, RequestInput, Workflow, node
from tests.support.probe import hit


def is_open(gate):
    return pathlib.Path(os.environ["PROBE_DIR"], gate).exists()


def pay(ctx: Context, node_input):
    hit(f"pay {node_input} {ctx.idempotency_key}")
    time.sleep(0.02)
    return node_input


def add_one(node_input):
    return node_input + 1


@node(parallel_worker=True)
async def settle(ctx: Context, node_input):
    return await ctx.run_node(pay, await ctx.run_node(add_one, node_input))


async def descend(ctx: Context, node_input):
    if node_input == 0:
        return sum(await asyncio.gather(*(ctx.run_node(add_one, n) for n in range(20))))
    return await ctx.run_node(descend, node_input - 1)


def hog(node_input):
    """Holds the interpreter lock for `node_input` seconds on its first attempt, as C code can."""
    attempt = hit("hog")
    ctypes.PyDLL(None).sleep(node_input if attempt == 1 else 0)
    return attempt


def wait_at_gate(node_input):
    """On its first attempt, until the test makes a file of that name."""
    attempt = hit(f"gate {node_input}")
    while attempt == 1 and not is_open(node_input):
        time.sleep(0.02)
    hit(f"past {node_input}")
    return Event(output=attempt, state={"attempt": attempt}, message=f"attempt {attempt}")


def crash():
    hit("crash")
    os.kill(os.getpid(), signal.SIGKILL)


def throw(node_input):
    hit(f"throw {node_input}")
    raise getattr(builtins, node_input, asyncio.CancelledError)()


@node(timeout=1)
def hang():
    hit("hang")
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    ctypes.PyDLL(None).sleep(600)


async def use_the_loop(node_input):
    await asyncio.sleep(0.01)
    return await asyncio.to_thread(add_one, node_input)


class Grant(BaseModel):
    cents: int = Field(gt=0, le=100)


def ask():
    return RequestInput(message="How much?", response_schema=Grant)


async def desk(ctx: Context):
    await ctx.run_node(add_one, 2 if os.environ.get("EDITED") else 1)
    grant = await ctx.run_node(ask)
    return await ctx.run_node(pay, grant.cents)


async def haunt(ctx: Context, node_input):
    attempt = await ctx.run_node(wait_at_gate, node_input)
    await ctx.run_node(ask)
    return await ctx.run_node(pay, attempt)


@node(parallel_worker=True)
def fragile(node_input):
    hit(f"fragile {node_input}")
    if node_input == 3 and not is_open("mended"):
        raise ConnectionError("gateway down")
    return node_input


async def nap(ctx: Context, node_input):
    await ctx.run_node(pay, "before")
    await asyncio.sleep(node_input)
    return await ctx.run_node(pay, "after")


async def over_a_set(ctx: Context):
    order = [await ctx.run_node(pay, word) for word in set("abcdefgh")]
    await ctx.run_node(ask)
    return order


def flow(name, *chain):
    return Workflow(name=name, edges=[(START, *chain)])


FLOWS = [
    flow("batch", settle),
    flow("deep", descend),
    flow("busy", hog, pay),
    flow("gated", wait_at_gate, pay),
    flow("haunted", haunt),
    flow("poison", crash),
    flow("throwing", throw),
    flow("hanging", hang),
    flow("looping", use_the_loop),
    flow("approval", desk),
    flow("partial", fragile),
    flow("sleeper", nap),
    flow("unsorted", over_a_set),
    flow("single", pay),
]
