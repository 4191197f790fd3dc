"""Node and BaseNode subclasses carry their own fields, and a Node can be a parallel worker."""

from orchestrator import START, BaseNode, Event, Node, Workflow
from tests.support.probe import hit


class Surcharge(Node):
    cents: int = 0

    async def run_node_impl(self, *, ctx, node_input):
        hit(self.name)
        yield node_input + self.cents


class Total(BaseNode):
    currency: str

    async def _run_impl(self, *, ctx, node_input):
        yield Event(message="totalled")
        yield f"{sum(node_input)} {self.currency}"


postage = Surcharge(name="postage", cents=5, parallel_worker=True)
total = Total(name="total", currency="EUR")
root = Workflow(name="class_node", edges=[(START, postage, total)])
INPUT = [10, 20]
EXPECT = {"status": "completed", "output": "40 EUR", "messages": ["totalled"], "hits": {"postage": 2}}
