"""The policy's decision for each row of a table. It reads no shop and moves no money."""

from pydantic import BaseModel

from flows.refunds import policy
from flows.refunds.policy import Decision, Facts
from orchestrator import START, Workflow, node


class RowDecision(BaseModel):
    order_id: str
    decision: Decision


class Decisions(BaseModel):
    decisions: list[RowDecision]


@node(parallel_worker=True)
def decide_row(node_input: Facts) -> RowDecision:
    return RowDecision(order_id=node_input.order_id, decision=policy.decide(node_input).decision)


@node
def collect(node_input: list[RowDecision]) -> Decisions:
    return Decisions(decisions=node_input)


batch_review = Workflow(
    name="batch_review",
    description="Applies the refund policy to rows of facts, and pays nothing.",
    input_schema=list[Facts],
    edges=[(START, decide_row, collect)],
)
