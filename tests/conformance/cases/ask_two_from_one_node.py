"""A node that asks twice at once outputs both answers, keyed by interrupt id."""

from orchestrator import START, RequestInput, Workflow
from tests.support.probe import hit


def ask(node_input):
    hit("ask")
    yield RequestInput(interrupt_id="finance", message="finance ok?")
    yield RequestInput(interrupt_id="legal", message="legal ok?")


def record(node_input):
    hit("record")
    return node_input


root = Workflow(name="ask_two_from_one_node", edges=[(START, ask, record)])
INPUT = "R-9"
ANSWERS = {"finance ok?": "yes", "legal ok?": "no"}
EXPECT = {
    "status": "completed",
    "output": {"finance": "yes", "legal": "no"},
    "asked": ["finance ok?", "legal ok?"],
    "hits": {"ask": 1, "record": 1},
}
