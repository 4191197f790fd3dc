"""retry_config on a parallel worker retries only the item that failed."""

from orchestrator import START, Context, RetryConfig, Workflow, node
from tests.support.probe import hit


@node(parallel_worker=True, retry_config=RetryConfig(max_attempts=3, initial_delay=0.01))
def refund(ctx: Context, node_input):
    if hit(node_input) < 3 and node_input == "B":
        raise ConnectionError("gateway busy")
    return [node_input, ctx.attempt_count]


root = Workflow(name="worker_retry_per_item", edges=[(START, refund)])
INPUT = ["A", "B", "C"]
EXPECT = {"status": "completed", "output": [["A", 1], ["B", 3], ["C", 1]], "hits": {"A": 1, "B": 3, "C": 1}}
