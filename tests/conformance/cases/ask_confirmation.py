"""require_confirmation takes a predicate, and holds the body back until it is confirmed."""

from orchestrator import START, Workflow, node
from tests.support.probe import hit


def is_large(node_input):
    return node_input > 100


@node(require_confirmation=is_large)
def refund(node_input):
    hit(f"refund:{node_input}")
    return node_input * 10


large_refund = node(refund, name="large_refund")
root = Workflow(name="ask_confirmation", edges=[(START, refund, large_refund)])
INPUT = 50
ANSWERS = {"Run large_refund?": {"confirmed": True}}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": 5000,
    "asked": ["Run large_refund?"],
    "hits": {"refund:50": 1, "refund:500": 1},
}
