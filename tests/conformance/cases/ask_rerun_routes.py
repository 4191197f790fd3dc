"""With rerun_on_resume the node runs again, reads resume_inputs and picks a route."""

from orchestrator import START, Context, Event, RequestInput, Workflow, node
from tests.support.probe import hit


@node(rerun_on_resume=True)
def review(ctx: Context, node_input):
    hit("review")
    if "verdict" not in ctx.resume_inputs:
        yield RequestInput(interrupt_id="verdict", message=f"refund {node_input}?")
        return
    yield Event(output=node_input, route=ctx.resume_inputs["verdict"]["action"])


def pay(node_input):
    return "paid " + node_input


def deny(node_input):
    return "denied " + node_input


root = Workflow(name="ask_rerun_routes", edges=[(START, review, {"pay": pay, "deny": deny})])
INPUT = "R-8"
ANSWERS = {"refund R-8?": {"action": "deny"}}
EXPECT = {"status": "completed", "output": "denied R-8", "asked": ["refund R-8?"], "hits": {"review": 2}}
