"""A workflow's retry_config passes to its graph nodes, and finished nodes are not repeated."""

from orchestrator import START, RetryConfig, Workflow, node
from tests.support.probe import hit


def reserve(node_input):
    hit("reserve")
    return node_input


def charge(node_input):
    if hit("charge") < 3:
        raise ConnectionError("gateway busy")
    return node_input


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=0.01))
def ship(node_input):
    hit("ship")
    raise ConnectionError("carrier down")


root = Workflow(
    name="retry_inherited",
    retry_config=RetryConfig(max_attempts=4, initial_delay=0.01),
    edges=[(START, reserve, charge, ship)],
)
INPUT = "O-15"
EXPECT = {"status": "failed", "error": "carrier down", "hits": {"charge": 3, "reserve": 1, "ship": 2}}
