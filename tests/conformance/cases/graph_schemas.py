"""A workflow's input_schema and output_schema coerce values, fill defaults and drop unknown keys."""

from pydantic import BaseModel

from orchestrator import START, Context, Workflow


class Claim(BaseModel):
    order: str
    cents: int
    currency: str = "EUR"


class Payout(BaseModel):
    cents: int
    rail: str = "sepa"
    memo: str | None = None


def pay(ctx: Context, node_input):
    ctx.state["seen"] = node_input
    return {"cents": str(node_input.cents), "internal": True}


root = Workflow(name="graph_schemas", input_schema=Claim, output_schema=Payout, edges=[(START, pay)])
INPUT = {"order": "O-3", "cents": "1200", "extra": 1}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": {"cents": 1200, "rail": "sepa", "memo": None},
    "state": {"seen": {"cents": 1200, "currency": "EUR", "order": "O-3"}},
}
