"""A routed back edge loops, and each pass gets the next run id."""

from orchestrator import START, Context, Event, Workflow
from tests.support.probe import hit


def instalment(ctx: Context, node_input):
    hit("instalment")
    return {"left": node_input["left"] - 40, "runs": node_input["runs"] + [ctx.run_id]}


def check(node_input):
    return Event(output=node_input, route="more" if node_input["left"] > 0 else "settled")


def close(node_input):
    return node_input


root = Workflow(name="graph_loop", edges=[(START, instalment, check, {"more": instalment, "settled": close})])
INPUT = {"left": 100, "runs": []}
EXPECT = {"status": "completed", "output": {"left": -20, "runs": ["1", "2", "3"]}, "hits": {"instalment": 3}}
