import os
import pathlib
import time
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from orchestrator import (
    START,
    Agent,
    Context,
    Event,
    FunctionTool,
    ModelError,
    RequestInput,
    RetryConfig,
    Workflow,
    node,
)
from tests.support import probe

MODEL = "openai:scripted"
QUICKLY = RetryConfig(max_attempts=5, initial_delay=0.01)


def flow(name, *chain, **options):
    return Workflow(name=name, edges=[(START, *chain)], **options)


class City(BaseModel):
    name: str
    people: int = Field(gt=0)


def lookup(order_id: str, detailed: bool = False) -> dict:
    """Find an order."""
    probe.hit(f"lookup {order_id}")
    return {"order_id": order_id, "total": Decimal("12.50")}


def pay(ctx: Context, order_id: str, amount: Annotated[Decimal, Field(gt=0)]) -> str:
    probe.hit(f"pay {order_id}")
    ctx.state["paid"] = amount
    return f"paid {amount!r}"


def meet(me: str, other: str) -> str:
    """Ends only if the other call runs at the same time."""
    folder = pathlib.Path(os.environ["PROBE_DIR"])
    (folder / me).touch()
    while not (folder / other).exists():
        time.sleep(0.02)
    return f"{me} in {os.getpid()}"


def breaks(label: str) -> str:
    if probe.hit(label) == 1:
        raise ConnectionError("the warehouse is away")
    return "mended"


def dawdles() -> None:
    time.sleep(60)


def describe(node_input: City, unit: str) -> str:
    return f"{node_input.name} has {node_input.people} {unit}"


def ask(node_input: int) -> RequestInput:
    return RequestInput(message=f"Is {node_input} right?", response_schema=bool)


def locate() -> Event:
    return Event(output=City(name="Oslo {tone}", people=7), state={"tone": "dry"})


def resize(node_input: City) -> dict:
    return {"name": "Bergen", "people": "3"}


def type_of(node_input) -> str:
    return repr(node_input)


writer = Agent(name="writer", model=MODEL, instruction="Be brief.", description="Writes.", output_key="draft")
clerk = Agent(
    name="clerk",
    model=MODEL,
    instruction=os.environ.get("CLERK_INSTRUCTION", "Paid so far: {paid?}"),
    tools=[lookup, FunctionTool(pay, require_confirmation=lambda amount: amount > 100), meet, breaks],
    max_turns=4,
    retry_config=QUICKLY,
)
geographer = Agent(name="geographer", model=MODEL, output_schema=City, retry_config=QUICKLY)


async def two_inputs(ctx: Context):
    return [await ctx.run_node(writer, "one"), await ctx.run_node(writer, {"n": 2})]


async def on_the_spot(ctx: Context, node_input: str):
    tools = [FunctionTool(lookup, name="find", require_confirmation=True)]
    agent = Agent(name="made", model=node_input, tools=tools, retry_config=QUICKLY)
    return await ctx.run_node(agent, "hello")


async def catching(ctx: Context):
    try:
        return await ctx.run_node(writer, "hello")
    except ModelError as error:
        return [error.status_code, error.transient, error.retry_after]


plain = flow("plain", writer)
inheriting = flow("inheriting", writer, retry_config=QUICKLY)
with_tools = flow("with_tools", clerk)
structured = flow("structured", geographer, type_of)
in_a_row = flow("in_a_row", two_inputs)
dynamic = flow("dynamic", on_the_spot)
caught = flow("caught", catching)
each = flow("each", node(writer, parallel_worker=True))
choosing = flow("choosing", Agent(name="chooser", model=MODEL, output_schema=list[Literal["a", "b"]]))
researching = flow("researching", Agent(name="researcher", model=MODEL, output_schema=City, tools=[lookup]))
hurried = flow("hurried", Agent(name="hurry", model=MODEL, timeout=2, retry_config=QUICKLY, tools=[dawdles]))
filled = flow(
    "filled",
    locate,
    resize,
    Agent(
        name="guide",
        model=MODEL,
        input_schema=City,
        instruction='Be {tone}{extra?} on {City.name}, <City.name from locate> and {user:name}: <b>{"a": 1}</b>',
        retry_config=QUICKLY,
    ),
)
delegating = flow(
    "delegating",
    Agent(
        name="boss",
        model=MODEL,
        tools=[node(describe), flow("verify", ask), writer, node(flow("guarded", type_of), require_confirmation=True)],
    ),
)
