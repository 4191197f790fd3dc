"""An all-digit run_id raises ValueError in the parent, and the child does not run."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def refund(node_input):
    hit("refund")


@node(rerun_on_resume=True)
async def desk(ctx: Context, node_input):
    try:
        await ctx.run_node(refund, node_input, run_id="1042")
    except ValueError:
        return "refused"
    return "accepted"


root = Workflow(name="dyn_numeric_run_id", edges=[(START, desk)])
INPUT = "go"
EXPECT = {"status": "completed", "output": "refused"}
