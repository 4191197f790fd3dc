"""The flows whose runs the stored fixtures hold. They stand for a user's code, so a later release must not edit them.

Each takes a mode, reserves, is held up as the mode says, and pays.
"""

import asyncio
import datetime as dt
from decimal import Decimal

from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from orchestrator import START, Agent, Context, Event, JoinNode, RequestInput, Workflow, automa, node, steps

world = {"broken": False}


class Hold(BaseModel):
    mode: str
    amount: Decimal
    day: dt.date


def reserve(mode: str):
    return Event(output=Hold(mode=mode, amount=Decimal("12.50"), day=dt.date(2026, 1, 2)), state={"reserved": True})


def ask():
    return RequestInput(message="Go on?", response_schema=str)


def fragile():
    if world["broken"]:
        raise ConnectionError("The gateway is down")


async def hold_up(ctx: Context, hold: Hold) -> Hold:
    if hold.mode == "paused":
        assert await ctx.run_node(ask) == "yes"
    elif hold.mode == "sleeping":
        await ctx.sleep(3600)
    elif hold.mode == "failed":
        await ctx.run_node(fragile)
    return hold


def pay(hold: Hold) -> str:
    return f"paid {hold.amount} for {hold.day}"


def joined(node_input):
    return node_input["hold_up"]


def aside():
    return "aside"


async def in_code(ctx: Context, mode: str) -> str:
    hold, _ = await asyncio.gather(ctx.run_node(reserve, mode), ctx.run_node(aside))
    assert ctx.state["reserved"]
    return await ctx.run_node(pay, await ctx.run_node(hold_up, hold), run_id=f"pay-{ctx.uuid()}")


def twice(mode: str):
    return [mode, "finished"]


def first(node_input):
    return node_input[0]


def use_the_tool(messages, info):
    part = messages[-1].parts[0]
    return ModelResponse(
        [ToolCallPart("in_code", {"mode": part.content}) if len(messages) == 1 else TextPart(part.content)]
    )


graph = Workflow(name="graph", edges=[(START, reserve, (hold_up, aside), JoinNode(name="join"), joined, pay)])
dynamic = Workflow(name="dynamic", edges=[(START, in_code)])
batch = Workflow(
    name="batch", edges=[(START, twice, node(in_code, parallel_worker=True, max_parallel_workers=1), first)]
)
agent = Workflow(name="agent", edges=[(START, Agent(name="clerk", model=FunctionModel(use_the_tool), tools=[in_code]))])


class Reserved(steps.Event):
    hold: Hold


class Steps(steps.Workflow):
    @steps.step
    async def begin(self, ctx: steps.Context, ev: steps.StartEvent) -> Reserved:
        return Reserved(hold=await ctx.run_node(reserve, ev.mode))

    @steps.step
    async def end(self, ctx: steps.Context, ev: Reserved) -> steps.StopEvent:
        if ev.hold.mode == "paused":
            await ctx.wait_for_event(steps.HumanResponseEvent)
        else:
            await ctx.run_node(hold_up, ev.hold)
        return steps.StopEvent(await ctx.run_node(pay, ev.hold))


class Automa(automa.GraphAutoma):
    def __init__(self):
        self.add_worker("reserve", node(reserve), dependencies=["begin"])
        self.add_worker("hold_up", node(hold_up), dependencies=["check"])
        self.add_worker("pay", node(pay), dependencies=["hold_up"], is_output=True)

    @automa.worker(is_start=True)
    def begin(self, mode: str):
        return mode

    @automa.worker(dependencies=["reserve"])
    def check(self, hold: Hold):
        if hold.mode == "paused":
            assert self.interact_with_human(automa.Event(event_type="go_on")).data == "yes"
            return hold.model_copy(update={"mode": "finished"})
        return hold
