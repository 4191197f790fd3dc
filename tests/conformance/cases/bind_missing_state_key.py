"""A second parameter that is neither in state nor defaulted fails the run before the body."""

from orchestrator import START, Workflow
from tests.support.probe import hit


def pay(node_input, account):
    hit("pay")
    return account


root = Workflow(name="bind_missing_state_key", edges=[(START, pay)])
INPUT = {"account": "A-1"}
EXPECT = {"status": "failed", "error": "account"}
