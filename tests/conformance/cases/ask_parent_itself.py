"""A parent may itself ask between two children."""

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def quote(node_input):
    hit("quote")
    return 70


def pay(node_input):
    hit("pay")
    return {"paid": node_input}


@node(rerun_on_resume=True)
async def desk(ctx: Context, node_input):
    cents = await ctx.run_node(quote, node_input)
    if "tip" not in ctx.resume_inputs:
        yield RequestInput(interrupt_id="tip", message=f"tip on {cents}?")
        return
    yield await ctx.run_node(pay, cents + ctx.resume_inputs["tip"])


root = Workflow(name="ask_parent_itself", edges=[(START, desk)])
INPUT = "O-11"
ANSWERS = {"tip on 70?": 5}
EXPECT = {"status": "completed", "output": {"paid": 75}, "asked": ["tip on 70?"], "hits": {"pay": 1, "quote": 1}}
