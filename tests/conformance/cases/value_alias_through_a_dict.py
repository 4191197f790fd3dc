"""A model with aliases keeps its values when it passes through a node that takes a dict."""

from pydantic import BaseModel, Field

from orchestrator import START, Workflow


class Claim(BaseModel):
    refund_cents: int | None = Field(default=None, alias="refundCents")


def read(node_input: Claim) -> Claim:
    return node_input


def forward(node_input: dict):
    return node_input


def pay(node_input: Claim):
    return {"paid": node_input.refund_cents}


root = Workflow(name="value_alias_through_a_dict", edges=[(START, read, forward, pay)])
INPUT = {"refundCents": 500}
EXPECT = {"status": "completed", "output": {"paid": 500}}
