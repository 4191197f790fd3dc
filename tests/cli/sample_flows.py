import os
import time
from pathlib import Path

from pydantic import BaseModel, Field

from orchestrator import START, Context, Event, RequestInput, RetryConfig, Sensitive, Workflow, node
from tests.support import probe


@node
def echo_it(node_input):
    return node_input


@node
def shout(node_input: str) -> str:
    return node_input.upper()


class Row(BaseModel):
    order_id: str
    amount: int


@node(parallel_worker=True, return_exceptions=True)
def judge(node_input: Row) -> dict:
    if node_input.amount < 0:
        raise ValueError("a negative amount")
    return {"order_id": node_input.order_id, "outcome": "large" if node_input.amount > 100 else "small"}


class Verdict(BaseModel):
    approve: bool
    limit: int = Field(default=5, le=10)


@node
def ask(node_input: str) -> RequestInput:
    return RequestInput(message=f"Pay {node_input}?", payload={"order": node_input}, response_schema=Verdict)


@node
def ask_another() -> RequestInput:
    return RequestInput(message="Second opinion?", response_schema=Verdict, exclude_starter=True)


@node
def ask_today() -> RequestInput:
    return RequestInput(message="Quick?", timeout=3600, default="too late")


@node
def first_step() -> str:
    probe.hit("first_step")
    return "one"


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=0.01))
def third_time_lucky(node_input: str) -> str:
    if probe.hit("lucky") < 3:
        raise RuntimeError("not yet")
    return "lucky"


@node
def talk(node_input: str):
    yield Event(message="halfway")
    while not os.path.exists(node_input):
        time.sleep(0.05)
    yield Event(output="heard")


class Card(BaseModel):
    holder: str
    number: Sensitive[str]


@node
def keep_card(node_input: Card) -> Card:
    return node_input


@node
def ask_about_card(node_input: Card) -> RequestInput:
    return RequestInput(message="Charge it?", payload=node_input)


@node
async def elsewhere(ctx: Context) -> str:
    return await ctx.run_node(node(shout, queue="far"), "away")


@node
def wait_for_file(node_input: str) -> str:
    Path(node_input + ".waiting").touch()
    while not os.path.exists(node_input):
        time.sleep(0.05)
    return "released"


echo = Workflow(name="echo", edges=[(START, echo_it)])
loud = Workflow(name="loud", edges=[(START, shout)])
rows = Workflow(name="rows", edges=[(START, judge)])
approval = Workflow(name="approval", edges=[(START, ask)])
four_eyes = Workflow(name="four_eyes", edges=[(START, ask_another)])
hurried = Workflow(name="hurried", edges=[(START, ask_today)])
flaky = Workflow(name="flaky", edges=[(START, first_step, third_time_lucky)])
chatty = Workflow(name="chatty", edges=[(START, talk)])
card = Workflow(name="card", edges=[(START, keep_card)])
charge = Workflow(name="charge", edges=[(START, keep_card, ask_about_card)])
far = Workflow(name="far", edges=[(START, elsewhere)])
held = Workflow(name="held", edges=[(START, wait_for_file, shout)])
