"""A join waits for branches of unequal length and keys their outputs, None included, by node name."""

from orchestrator import START, JoinNode, Workflow
from tests.support.probe import hit


def order(node_input):
    return {"id": node_input}


def payment(node_input):
    return 900


def fees(node_input):
    return node_input - 30


def log(node_input):
    hit("log")


def decide(node_input):
    hit("decide")
    return node_input


facts = JoinNode(name="facts")
root = Workflow(
    name="join_basic",
    edges=[(START, (order, log), facts), (START, payment, fees, facts), (facts, decide)],
)
INPUT = "O-5"
EXPECT = {
    "status": "completed",
    "output": {"fees": 870, "log": None, "order": {"id": "O-5"}},
    "hits": {"decide": 1, "log": 1},
}
