"""A route map runs only the chosen target, and the chain continues from whichever ran."""

from orchestrator import START, Event, Workflow
from tests.support.probe import hit


def triage(node_input):
    return Event(output=node_input, route="large" if node_input > 100 else "small")


def by_card(node_input):
    hit("card")
    return f"card:{node_input}"


def by_voucher(node_input):
    hit("voucher")
    return f"voucher:{node_input}"


def receipt(node_input):
    hit("receipt")
    return {"paid": node_input}


root = Workflow(name="graph_route_map", edges=[(START, triage, {"large": by_card, "small": by_voucher}, receipt)])
INPUT = 250
EXPECT = {"status": "completed", "output": {"paid": "card:250"}, "hits": {"card": 1, "receipt": 1}}
