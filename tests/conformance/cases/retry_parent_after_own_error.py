"""A parent retried for its own error runs its children afresh."""

from orchestrator import START, Context, RetryConfig, Workflow, node
from tests.support.probe import hit


def status(ctx: Context, node_input):
    return {"settled": hit("status") >= 2, "run": ctx.run_id}


@node(rerun_on_resume=True, retry_config=RetryConfig(max_attempts=3, initial_delay=0.01))
async def confirm(ctx: Context, node_input):
    answer = await ctx.run_node(status, node_input)
    if not answer["settled"]:
        raise RuntimeError("not settled yet")
    return answer


root = Workflow(name="retry_parent_after_own_error", edges=[(START, confirm)])
INPUT = "P-2"
EXPECT = {"status": "completed", "output": {"run": "2", "settled": True}, "hits": {"status": 2}}
