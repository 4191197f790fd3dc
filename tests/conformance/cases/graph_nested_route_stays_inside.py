"""A route given by a nested workflow's last node does not steer the outer graph."""

from orchestrator import DEFAULT_ROUTE, START, Event, Workflow


def score(node_input):
    return Event(output=node_input, route="fraud")


def block(node_input):
    return "blocked"


def carry_on(node_input):
    return f"default:{node_input}"


screening = Workflow(name="screening", edges=[(START, score)])
root = Workflow(
    name="graph_nested_route_stays_inside", edges=[(START, screening, {"fraud": block, DEFAULT_ROUTE: carry_on})]
)
INPUT = "O-9"
EXPECT = {"status": "completed", "output": "default:O-9"}
