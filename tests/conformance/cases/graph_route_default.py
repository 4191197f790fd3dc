"""DEFAULT_ROUTE is taken for an unknown route and for no route, but not when a route matches."""

from orchestrator import DEFAULT_ROUTE, START, Event, Workflow
from tests.support.probe import hit


def unknown(node_input):
    return Event(output=node_input, route="crypto")


def silent(node_input):
    return node_input + 1


def known(node_input):
    return Event(output=node_input + 1, route="card")


def wrong(node_input):
    hit("wrong")


def charge(node_input):
    return {"charged": node_input}


root = Workflow(
    name="graph_route_default",
    edges=[
        (START, unknown, {"card": wrong, DEFAULT_ROUTE: silent}),
        (silent, {"card": wrong, DEFAULT_ROUTE: known}),
        (known, {"card": charge, DEFAULT_ROUTE: wrong}),
    ],
)
INPUT = 10
EXPECT = {"status": "completed", "output": {"charged": 12}}
