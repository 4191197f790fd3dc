"""Sync, async and decorated functions chain; the string "START" stands for START."""

from orchestrator import Workflow, node
from tests.support.probe import hit


def subtotal(node_input):
    hit("subtotal")
    return sum(line["cents"] * line["qty"] for line in node_input["lines"])


async def add_shipping(node_input):
    hit("shipping")
    return node_input + 500


@node
def invoice(node_input):
    hit("invoice")
    return {"due": node_input}


root = Workflow(name="graph_chain", edges=[("START", subtotal, add_shipping, invoice)])
INPUT = {"lines": [{"cents": 250, "qty": 2}, {"cents": 1000, "qty": 1}]}
EXPECT = {"status": "completed", "output": {"due": 2000}, "hits": {"invoice": 1, "shipping": 1, "subtotal": 1}}
