"""A parent retried for a child's failure repeats that child but not the finished ones."""

from orchestrator import START, Context, RetryConfig, Workflow, node
from tests.support.probe import hit


def charge(node_input):
    return hit("charge")


def ship(node_input):
    if hit("ship") < 3:
        raise ConnectionError("carrier down")
    return "shipped"


@node(rerun_on_resume=True, retry_config=RetryConfig(max_attempts=3, initial_delay=0.01))
async def checkout(ctx: Context, node_input):
    return [await ctx.run_node(charge), await ctx.run_node(ship), ctx.attempt_count]


root = Workflow(name="retry_parent_after_child_error", edges=[(START, checkout)])
INPUT = "O-16"
EXPECT = {"status": "completed", "output": [1, "shipped", 3], "hits": {"charge": 1, "ship": 3}}
