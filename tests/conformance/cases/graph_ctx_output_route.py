"""Assigning ctx.output and ctx.route works like returning an Event."""

from orchestrator import START, Context, Workflow
from tests.support.probe import hit


def triage(ctx: Context, node_input):
    ctx.output = node_input * 2
    ctx.route = "pay"


def pay(node_input):
    return {"paid": node_input}


def deny(node_input):
    hit("deny")


root = Workflow(name="graph_ctx_output_route", edges=[(START, triage, {"pay": pay, "deny": deny})])
INPUT = 21
EXPECT = {"status": "completed", "output": {"paid": 42}}
