"""A finally block around a pause runs its child once, after the answer."""

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def step(node_input):
    return f"{hit('step')}:{node_input}"


def ask(node_input):
    yield RequestInput(message="debit?")


def unlock(node_input):
    return f"{hit('step')}:unlock"


@node(rerun_on_resume=True)
async def guarded(ctx: Context, node_input):
    log = [await ctx.run_node(step, "lock")]
    try:
        await ctx.run_node(ask)
        log.append(await ctx.run_node(step, "debit"))
    finally:
        log.append(await ctx.run_node(unlock))
    return log


root = Workflow(name="finally_around_pause", edges=[(START, guarded)])
INPUT = "T-2"
ANSWERS = {"debit?": "yes"}
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": ["1:lock", "2:debit", "3:unlock"], "asked": ["debit?"], "hits": {"step": 3}}
