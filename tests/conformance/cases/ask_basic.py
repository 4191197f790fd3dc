"""The answer becomes the asking node's output, and that node does not run again."""

from orchestrator import START, RequestInput, Workflow
from tests.support.probe import hit


def assess(node_input):
    hit("assess")
    return node_input * 2


def ask(node_input):
    hit("ask")
    return RequestInput(message=f"refund {node_input}?", payload={"cents": node_input})


def record(node_input):
    hit("record")
    return {"answer": node_input}


root = Workflow(name="ask_basic", edges=[(START, assess, ask, record)])
INPUT = 40
ANSWERS = {"refund 80?": {"ok": True, "by": "mira"}}
EXPECT = {
    "status": "completed",
    "output": {"answer": {"by": "mira", "ok": True}},
    "asked": ["refund 80?"],
    "hits": {"ask": 1, "assess": 1, "record": 1},
}
