"""Flows that overlap in a pool process, and flows that would harm their neighbours."""

import asyncio
import concurrent.futures
import contextvars
import ctypes
import decimal
import multiprocessing
import os
import pathlib
import signal
import time

from orchestrator import START, Context, Workflow, node
from tests.support.probe import counts, hit

TENANT = contextvars.ContextVar("tenant", default="nobody")
LOCK = asyncio.Lock()
leaked, inside = [], set()


def seen(label):
    return counts(pathlib.Path(os.environ["PROBE_DIR"]), __name__)[label]


async def meet(node_input):
    """Ends only once `size` of its group have begun, which takes overlap."""
    group, size, name = node_input
    TENANT.set(name)
    hit(group)
    inside.add(name)
    while seen(group) < size:
        await asyncio.sleep(0.05)
    inside.discard(name)
    return TENANT.get()


def meet_in_thread(node_input):
    group, size, name = node_input
    TENANT.set(name)
    hit(group)
    while seen(group) < size:
        time.sleep(0.05)
    return TENANT.get()


async def stay(node_input):
    hit(f"stay {node_input}")
    inside.add(node_input)
    try:
        while not seen(f"leave {node_input}"):
            await asyncio.sleep(0.05)
    finally:
        inside.discard(node_input)
        hit(f"left {node_input}")
    return node_input


def tell(node_input):
    hit(node_input)
    return sorted(inside)


async def tell_async(node_input):
    return hit(node_input)


def mostly_brief(node_input):
    hit(f"brief {node_input}")
    while node_input == 150 and not seen("go on"):
        time.sleep(0.05)
    return node_input


async def hog(node_input):
    time.sleep(0.6)
    return node_input


async def hog_for_good():
    hit("hogs")
    while not seen("stop hogging"):
        time.sleep(0.05)


def look_and_change(node_input):
    found = [TENANT.get(), decimal.getcontext().prec]
    TENANT.set(node_input)
    decimal.getcontext().prec = 3
    return found


async def under_a_lock(ctx: Context, node_input):
    async with LOCK:
        await ctx.sleep(0.3)
        return await ctx.run_node(tell_async, f"locked {node_input}")


def in_processes(node_input):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(abs, node_input).result()


def leak():
    leaked.append(b"x" * 300_000_000)
    return os.getpid()


def whoami():
    return [os.getpid(), len(leaked)]


async def kill(node_input):
    await asyncio.sleep(0.2)
    os.killpg(0, signal.SIGKILL) if node_input == "worker" else os.kill(os.getpid(), signal.SIGKILL)


async def nap(node_input):
    await asyncio.sleep(0.6)
    return node_input


async def block_after_a_child(ctx: Context, node_input):
    await ctx.run_node(tell_async, "child")
    hit(f"blocking {node_input}")
    time.sleep(600)


def hang(node_input):
    hit(f"hanging {node_input}")
    ctypes.PyDLL(None).pause() if node_input == "deaf" else time.sleep(600)


def outlast_the_limit():
    hit("outlast")
    time.sleep(2.5)
    return "done"


def flow(name, function, **options):
    return Workflow(name=name, edges=[(START, node(function, **options))])


meeting = flow("meeting", meet, parallel_worker=True)
meeting_in_threads = flow("meeting_in_threads", meet_in_thread, parallel_worker=True, threaded=True)
stuck_thread = flow("stuck_thread", hang, threaded=True, timeout=0.5)
staying = flow("staying", stay)
staying_briefly = flow("staying_briefly", stay, timeout=0.5)
telling = flow("telling", tell)
telling_async = flow("telling_async", tell_async)
brief = flow("brief", mostly_brief, parallel_worker=True)
hogging = flow("hogging", hog)
hogging_for_good = flow("hogging_for_good", hog_for_good)
tenant = flow("tenant", look_and_change)
locked = flow("locked", under_a_lock)
forking = flow("forking", in_processes)
leaking = flow("leaking", leak)
identity = flow("identity", whoami)
killing = flow("killing", kill)
napping = flow("napping", nap)
blocking = flow("blocking", block_after_a_child)
blocking_briefly = flow("blocking_briefly", block_after_a_child, timeout=2)
hanging = flow("hanging", hang)
outlasting = flow("outlasting", outlast_the_limit)
