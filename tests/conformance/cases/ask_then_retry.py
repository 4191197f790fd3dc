"""A node that fails after its answer is retried with the same answer and does not ask again."""

from orchestrator import START, Context, RequestInput, RetryConfig, Workflow, node
from tests.support.probe import hit


@node(rerun_on_resume=True, retry_config=RetryConfig(max_attempts=3, initial_delay=0.01))
def refund(ctx: Context, node_input):
    if "ok" not in ctx.resume_inputs:
        yield RequestInput(interrupt_id="ok", message="refund?")
        return
    if hit("pay") < 2:
        raise ConnectionError("gateway busy")
    yield ctx.resume_inputs["ok"]


root = Workflow(name="ask_then_retry", edges=[(START, refund)])
INPUT = "R-12"
ANSWERS = {"refund?": "approved"}
EXPECT = {"status": "completed", "output": "approved", "asked": ["refund?"], "hits": {"pay": 2}}
