"""With wait_for_output, a run that gives no output does not trigger the successors."""

from orchestrator import START, Node, Workflow
from tests.support.probe import hit


class Tally(Node):
    wait_for_output: bool = True

    async def run_node_impl(self, *, ctx, node_input):
        parts = [*ctx.state.get("parts", []), node_input]
        ctx.state["parts"] = sorted(parts)
        if len(parts) == 2:
            yield sum(parts)


def deposit(node_input):
    return 30


def balance(node_input):
    return 70


def receipt(node_input):
    hit("receipt")
    return node_input


tally = Tally(name="tally")
root = Workflow(name="class_wait_for_output", edges=[(START, (deposit, balance), tally, receipt)])
INPUT = "go"
EXPECT = {"status": "completed", "output": 100, "state": {"parts": [30, 70]}, "hits": {"receipt": 1}}
