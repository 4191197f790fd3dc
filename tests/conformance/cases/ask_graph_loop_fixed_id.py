"""A fixed interrupt_id in a graph loop does not carry one pass's answer into the next."""

from orchestrator import START, Context, Event, RequestInput, Workflow, node
from tests.support.probe import hit


def offer(node_input):
    hit("offer")
    return node_input + 10


@node(rerun_on_resume=True)
def ask(ctx: Context, node_input):
    if "offer" not in ctx.resume_inputs:
        yield RequestInput(interrupt_id="offer", message=f"accept {node_input}?")
        return
    yield Event(output=node_input, route=ctx.resume_inputs["offer"])


def settle(node_input):
    return node_input


root = Workflow(name="ask_graph_loop_fixed_id", edges=[(START, offer, ask, {"no": offer, "yes": settle})])
INPUT = 0
ANSWERS = {"accept 10?": "no", "accept 20?": "no", "accept 30?": "yes"}
EXPECT = {
    "status": "completed",
    "output": 30,
    "asked": ["accept 10?", "accept 20?", "accept 30?"],
    "hits": {"offer": 3},
}
