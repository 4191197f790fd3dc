"""State written by a failed attempt is not seen by the retry."""

from orchestrator import START, Context, RetryConfig, Workflow, node
from tests.support.probe import hit


@node(retry_config=RetryConfig(max_attempts=3, initial_delay=0.01))
def charge(ctx: Context, node_input):
    ctx.state["takings"] = ctx.state.get("takings", 0) + node_input
    if hit("charge") < 3:
        raise ConnectionError("gateway busy")
    return ctx.state["takings"]


root = Workflow(name="failed_attempt_state", edges=[(START, charge)])
INPUT = 10
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": 10, "state": {"takings": 10}, "hits": {"charge": 3}}
