"""A route that matches no edge ends the run successfully, with no output."""

from orchestrator import START, Event, Workflow
from tests.support.probe import hit


def triage(node_input):
    hit("triage")
    return Event(output=node_input, route="aprove")


def pay(node_input):
    hit("pay")
    return "paid"


root = Workflow(name="graph_route_unmatched", edges=[(START, triage, {"approve": pay})])
INPUT = "R-1"
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": None, "hits": {"triage": 1}, "warns": True}
