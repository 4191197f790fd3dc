"""A join behind a branch that was not taken never fires, and the run completes with no output."""

from orchestrator import START, Event, JoinNode, Workflow
from tests.support.probe import hit


def triage(node_input):
    return Event(output=node_input, route="card")


def card(node_input):
    hit("card")
    return "card"


def cash(node_input):
    hit("cash")
    return "cash"


def receipt(node_input):
    hit("receipt")
    return node_input


both = JoinNode(name="both")
root = Workflow(name="join_untaken_branch", edges=[(START, triage, {"card": card, "cash": cash}, both, receipt)])
INPUT = "O-6"
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": None, "hits": {"card": 1}, "warns": True}
