"""In a loop a join waits for fresh runs of the looped branches and keeps the one-off branch's value."""

from orchestrator import START, Event, JoinNode, Workflow
from tests.support.probe import hit


def budget(node_input):
    hit("budget")
    return 80


def bid(node_input):
    return node_input + 1


def carrier_a(node_input):
    hit("a")
    return {"round": node_input, "price": 110 - 10 * node_input}


def carrier_b(node_input):
    hit("b")
    return {"round": node_input, "price": 120 - 10 * node_input}


def pick(node_input):
    a, b = node_input["carrier_a"], node_input["carrier_b"]
    hit(f"pick:{a['round']}:{b['round']}")
    if a["price"] > node_input["budget"]:
        return Event(output=a["round"], route="again")
    return Event(output=node_input, route="accept")


def accept(node_input):
    return node_input


quotes = JoinNode(name="quotes")
root = Workflow(
    name="join_in_loop",
    edges=[
        (START, budget, quotes),
        (START, bid, (carrier_a, carrier_b), quotes, pick, {"again": bid, "accept": accept}),
    ],
)
INPUT = 0
EXPECT = {
    "status": "completed",
    "output": {"budget": 80, "carrier_a": {"price": 80, "round": 3}, "carrier_b": {"price": 90, "round": 3}},
    "hits": {"a": 3, "b": 3, "budget": 1, "pick:1:1": 1, "pick:2:2": 1, "pick:3:3": 1},
}
