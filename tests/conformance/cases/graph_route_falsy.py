"""False and 0 are real routes, and a route without an output passes None on."""

from orchestrator import DEFAULT_ROUTE, START, Event, Workflow
from tests.support.probe import hit


def in_stock(node_input):
    return Event(route=node_input > 0)


def ship(node_input):
    hit("ship")


def backorder(node_input):
    return Event(output=[node_input], route=0)


def tier_zero(node_input):
    return {"got": node_input}


def other_tier(node_input):
    hit("other")


root = Workflow(
    name="graph_route_falsy",
    edges=[
        (START, in_stock, {True: ship, False: backorder}),
        (backorder, {0: tier_zero, DEFAULT_ROUTE: other_tier}),
    ],
)
INPUT = 0
EXPECT = {"status": "completed", "output": {"got": [None]}}
