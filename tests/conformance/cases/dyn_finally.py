"""A finally block that runs a child does so once, after the guarded work."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def step(node_input):
    return f"{hit('step')}:{node_input}"


@node(rerun_on_resume=True)
async def guarded(ctx: Context, node_input):
    log = [await ctx.run_node(step, "lock")]
    try:
        log.append(await ctx.run_node(step, "debit"))
        log.append(await ctx.run_node(step, "credit"))
    finally:
        log.append(await ctx.run_node(step, "unlock"))
    return log


root = Workflow(name="dyn_finally", edges=[(START, guarded)])
INPUT = "T-1"
EXPECT = {"status": "completed", "output": ["1:lock", "2:debit", "3:credit", "4:unlock"], "hits": {"step": 4}}
