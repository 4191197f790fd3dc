"""A parent asks again and again until accepted, and earlier rounds do not run again."""

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def offer(node_input):
    hit(f"offer:{node_input}")
    return node_input * 10


def ask(node_input):
    yield RequestInput(message=f"accept {node_input}?")


@node(rerun_on_resume=True)
async def negotiate(ctx: Context, node_input):
    for attempt in range(1, node_input):
        cents = await ctx.run_node(offer, attempt)
        if await ctx.run_node(ask, cents) == "yes":
            return cents


root = Workflow(name="ask_dynamic_loop", edges=[(START, negotiate)])
INPUT = 9
ANSWERS = {"accept 10?": "no", "accept 20?": "no", "accept 30?": "yes"}
EXPECT = {
    "status": "completed",
    "output": 30,
    "asked": ["accept 10?", "accept 20?", "accept 30?"],
    "hits": {"offer:1": 1, "offer:2": 1, "offer:3": 1},
}
