"""A failing node fails the run; earlier state and messages stay, and later nodes do not run."""

from orchestrator import START, Event, Workflow
from tests.support.probe import hit


def reserve(node_input):
    return Event(output=node_input, state={"reserved": True}, message="stock reserved")


def charge(node_input):
    hit("charge")
    raise RuntimeError("card declined")


def ship(node_input):
    hit("ship")


root = Workflow(name="graph_failure_stops", edges=[(START, reserve, charge, ship)])
INPUT = "O-1"
EXPECT = {
    "status": "failed",
    "error": "card declined",
    "state": {"reserved": True},
    "messages": ["stock reserved"],
    "hits": {"charge": 1},
}
