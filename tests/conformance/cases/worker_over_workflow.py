"""node(workflow, parallel_worker=True) runs a whole graph per item."""

from orchestrator import START, Workflow, node
from tests.support.probe import hit


def net(node_input):
    hit("net")
    return node_input - 1


def gross(node_input):
    return node_input * 10


pricing = Workflow(name="pricing", edges=[(START, net, gross)])
each = node(pricing, parallel_worker=True)
root = Workflow(name="worker_over_workflow", edges=[(START, each)])
INPUT = [2, 3, 4]
EXPECT = {"status": "completed", "output": [10, 20, 30], "hits": {"net": 3}}
