"""Flows in which locks, limits, signals, approvals, undo and started runs meet. Each body records when it ran."""

import asyncio
import contextlib
import json
import time

from orchestrator import START, Context, Limit, RequestInput, RetryConfig, Undo, Workflow, node
from tests.support.probe import hit

RATE, AT_ONCE = 4, 3
_AGAIN = RetryConfig(max_attempts=5, initial_delay=0.1)


def customer_of(order: dict) -> str:
    return order["customer"]


each_customer = Limit("each_customer", concurrency=1, key=customer_of)
gateway = Limit("gateway", rate=RATE, per=1)
warehouse = Limit("warehouse", concurrency=AT_ONCE)


@contextlib.contextmanager
def recorded(ctx, what, order_id):
    body = [what, order_id, ctx.idempotency_key, time.time()]
    hit(json.dumps(body))
    try:
        yield
    finally:
        hit(json.dumps([*body, time.time()]))


@node(limits=[warehouse])
def release(ctx: Context, node_input: Undo):
    with recorded(ctx, "release", node_input.input["id"]):
        time.sleep(0.05)


@node(limits=[warehouse], undo=release, threaded=True)
def reserve(ctx: Context, order: dict):
    with recorded(ctx, "reserve", order["id"]):
        time.sleep(0.4)


@node(limits=[gateway])
async def repay(ctx: Context, node_input: Undo):
    with recorded(ctx, "repay", node_input.input["id"]):
        await asyncio.sleep(0.05)


@node(limits=[gateway], undo=repay, retry_config=_AGAIN)
async def charge(ctx: Context, order: dict):
    with recorded(ctx, "charge", order["id"]):
        await asyncio.sleep(0.1)
        if hit(json.dumps(["tried", order["id"]])) == 1:
            raise ConnectionError("the gateway fails each first try")


def ask(order: dict):
    return RequestInput(message=f"Charge for {order['id']}?", response_schema=bool)


async def ship(ctx: Context, order: dict):
    ctx.label(shipment=order["id"])
    await ctx.run_node(reserve, order)
    grams = await ctx.wait_for_signal("packed", key=order["id"], schema=int)
    if not await ctx.run_node(ask, order):
        raise PermissionError("refused")
    await ctx.run_node(charge, order)
    if order["fate"] == "lost":
        raise ConnectionError("the carrier has lost it")
    await ctx.start_run("notice")
    return grams


@node(limits=[gateway])
async def notify(ctx: Context):
    with recorded(ctx, "notify", None):
        await asyncio.sleep(0.05)


shipment = Workflow(name="shipment", edges=[(START, ship)], limits=[each_customer])
notice = Workflow(name="notice", edges=[(START, notify)])
