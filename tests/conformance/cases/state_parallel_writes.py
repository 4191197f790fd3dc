"""Parallel branches that write different keys all land."""

from orchestrator import START, Context, JoinNode, Workflow


def stock(ctx: Context):
    ctx.state["stock"] = "held"


def card(ctx: Context):
    ctx.state["card"] = "authorised"


def confirm(stock, card):
    return [stock, card]


ready = JoinNode(name="ready")
root = Workflow(name="state_parallel_writes", edges=[(START, (stock, card), ready, confirm)])
INPUT = "go"
EXPECT = {"status": "completed", "output": ["held", "authorised"], "state": {"card": "authorised", "stock": "held"}}
