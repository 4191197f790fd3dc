"""A rejected confirmation skips the body and passes an error dict to the next node."""

from orchestrator import START, Workflow, node
from tests.support.probe import hit


@node(require_confirmation=True)
def refund(node_input):
    hit("refund")
    return "refunded"


def after(node_input):
    return list(node_input)


root = Workflow(name="ask_confirmation_rejected", edges=[(START, refund, after)])
INPUT = 50
ANSWERS = {"Run refund?": {"confirmed": False}}
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": ["error"], "asked": ["Run refund?"]}
