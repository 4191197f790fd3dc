"""An answer with a response_schema arrives as that model, and as a dict where the annotation asks for one."""

from pydantic import BaseModel

from orchestrator import START, JoinNode, RequestInput, Workflow


class Verdict(BaseModel):
    ok: bool
    cents: int


def ask(node_input):
    yield RequestInput(message="how much?", response_schema=Verdict)


def untyped(node_input):
    return [node_input.ok, node_input.cents]


def plain(node_input: dict):
    return [node_input["ok"], node_input["cents"]]


def typed(node_input: Verdict):
    return [type(node_input).__name__, node_input.cents]


both = JoinNode(name="both")
root = Workflow(name="ask_schema", edges=[(START, ask, (untyped, plain, typed), both)])
INPUT = "R-7"
ANSWERS = {"how much?": {"ok": True, "cents": "250"}}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": {"typed": ["Verdict", 250], "untyped": [True, 250], "plain": [True, 250]},
    "asked": ["how much?"],
}
