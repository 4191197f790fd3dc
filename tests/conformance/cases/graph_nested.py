"""A Workflow is a node: it shares state, and its terminal output goes to the next node."""

from orchestrator import START, Context, Workflow


def net(node_input):
    return node_input - 10


def tax(ctx: Context, node_input):
    ctx.state["tax_path"] = ctx.node_path
    return node_input * 2


def bill(node_input, tax_path):
    return {"due": node_input, "from": tax_path}


pricing = Workflow(name="pricing", edges=[(START, net, tax)])
root = Workflow(name="graph_nested", edges=[(START, pricing, bill)])
INPUT = 60
EXPECT = {
    "status": "completed",
    "output": {"due": 100, "from": "graph_nested@1/pricing@1/tax@1"},
    "state": {"tax_path": "graph_nested@1/pricing@1/tax@1"},
}
