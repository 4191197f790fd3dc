import asyncio
import os

from pydantic import BaseModel

from orchestrator import START, Context, Event, RequestInput, RetryConfig, Sensitive, Workflow, node


class Verdict(BaseModel):
    approve: bool
    pin: Sensitive[str] = ""


class Card(BaseModel):
    holder: str
    pan: Sensitive[str]


@node(parallel_worker=True)
def settle(ctx: Context, node_input):
    ctx.label(order=node_input, outcome="open")
    if node_input.startswith("bad"):
        raise ValueError(f"{node_input} is no order")
    ctx.label(outcome="paid")
    return f"paid {node_input}"


def ask(node_input):
    return RequestInput(message=f"Pay {node_input}?", payload={"order": node_input}, response_schema=Verdict)


async def review(ctx: Context, node_input):
    ctx.label(order=node_input)
    return (await ctx.run_node(ask, node_input, run_id=f"for-{node_input}")).approve


async def review_all(ctx: Context, node_input):
    return await asyncio.gather(*(ctx.run_node(review, order) for order in node_input))


async def remember(ctx: Context, node_input):
    """Puts its input into every place that a run can."""
    ctx.label(customer=node_input)
    ctx.state["name"] = ctx.state["temp:name"] = ctx.state["user:name"] = node_input
    await ctx.save_artifact("letter", f"Dear {node_input}")
    await ctx.run_node(review, node_input)
    return Event(output={"name": node_input}, message=f"Hello {node_input}")


def charge(ctx: Context, node_input: Card) -> Card:
    ctx.label(holder=node_input.holder, number=f"card {node_input.pan}")
    ctx.state["card"] = node_input
    return node_input


def echo(ctx: Context, node_input):
    ctx.label(kind="echo")
    return node_input


def label_as_told(ctx: Context, node_input):
    for labels in node_input:
        ctx.label(**labels)


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=1))
def second_try(ctx: Context):
    ctx.label(attempt=str(ctx.attempt_count), step="flaky")
    if ctx.attempt_count == 1:
        raise OSError("not yet")


@node(timeout=0.05)
async def hang(ctx: Context):
    ctx.label(step="hang")
    await asyncio.Event().wait()


def die(ctx: Context):
    ctx.label(step="die")
    os._exit(1)


class Parcel(BaseModel):
    grams: int


def release(node_input):
    return node_input.input


@node(undo=release)
def reserve(node_input):
    return node_input


async def take_back(ctx: Context, node_input):
    await ctx.run_node(reserve, node_input)
    await ctx.wait_for_signal("parcel", key=node_input, schema=Parcel)
    raise ValueError(f"{node_input} is too light")


returning = Workflow(name="returning", edges=[(START, take_back)])
batch = Workflow(name="batch", edges=[(START, settle)])
reviews = Workflow(name="reviews", edges=[(START, review_all)])
personal = Workflow(name="personal", edges=[(START, remember)])
card = Workflow(name="card", edges=[(START, charge)])
same = Workflow(name="same", edges=[(START, echo)])
told = Workflow(name="told", edges=[(START, label_as_told)])
flaky = Workflow(name="flaky", edges=[(START, second_try)])
hanging = Workflow(name="hanging", edges=[(START, hang)])
dying = Workflow(name="dying", edges=[(START, die)])
