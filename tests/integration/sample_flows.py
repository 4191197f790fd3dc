"""Flows for the tests of inbound starts, queues and telemetry."""

import logging
import os
import time
from pathlib import Path

from opentelemetry import trace
from pydantic import BaseModel

from orchestrator import START, Context, RequestInput, RetryConfig, Sensitive, Workflow, node
from tests.support import probe

logger = logging.getLogger("shop")
tracer = trace.get_tracer("shop")


def flow(name, *nodes):
    return Workflow(name=name, edges=[(START, *nodes)])


@node
def note(node_input=None):
    probe.hit(f"note {node_input!r}")
    return node_input


@node(parallel_worker=True)
def grind(node_input: int):
    probe.hit("grind")
    time.sleep(0.02)
    return node_input


@node
def ask():
    return RequestInput(message="Go on?")


@node(queue="payments")
def pay(node_input):
    probe.hit(f"pay {os.environ.get('ROLE')}")
    return node_input


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=0.01))
def decline(node_input):
    raise LookupError(f"no account for {node_input}")


@node
def check_order(node_input: str):
    """Holds its slot until two workers have each run one, so that a batch is sure to spread."""
    folder = Path(os.environ["PROBE_DIR"])
    (folder / f"seen-{os.getppid()}").touch()
    deadline = time.monotonic() + 60
    while len(list(folder.glob("seen-*"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.05)
    return f"checked {node_input}"


@node(parallel_worker=True)
async def each_order(ctx: Context, node_input: str):
    return await ctx.run_node(check_order, node_input)


class Customer(BaseModel):
    name: str
    card: Sensitive[str]


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=0.01))
def charge(ctx: Context, node_input: Customer):
    logger.warning("charging %s on %s", node_input.name, node_input.card)
    print("printed", node_input)
    with tracer.start_as_current_span("gateway call"):
        pass
    if ctx.attempt_count == 1:
        try:
            raise ConnectionError(f"gateway dropped {node_input.card}")
        except ConnectionError:
            logger.exception("the gateway failed")
            raise
    return "charged"


@node
async def checkout(ctx: Context, node_input: Customer):
    logger.warning("checkout begins")
    with tracer.start_as_current_span("prepare"):
        pass
    await ctx.run_node(charge, node_input)
    await ctx.run_node(ask)
    logger.warning("checkout goes on")
    return await ctx.run_node(pay, "paid")


@node
def fail_once():
    if probe.hit("fail_once") == 1:
        raise ValueError("not yet")


@node
async def wander(ctx: Context):
    await ctx.run_node(note, time.time_ns())


erratic = flow("erratic", wander)
single = flow("single", note)
big = flow("big", grind)
approval = flow("approval", ask, note)
payment = flow("payment", note, pay)
declined = flow("declined", decline)
orders = flow("orders", each_order)
purchase = flow("purchase", checkout)
mendable = flow("mendable", fail_once)

if os.environ.get("NEW_RELEASE"):
    newcomer = flow("newcomer", note)
