"""Items of a parallel worker pause separately, and finished items do not run again."""

from orchestrator import START, RequestInput, Workflow, node
from tests.support.probe import hit


@node(parallel_worker=True)
def review(node_input):
    hit(f"review:{node_input}")
    if node_input > 100:
        yield RequestInput(message=f"approve {node_input}?")
    else:
        yield "auto"


root = Workflow(name="worker_approvals", edges=[(START, review)])
INPUT = [900, 20, 500]
ANSWERS = {"approve 900?": "no", "approve 500?": "yes"}
EXPECT = {
    "status": "completed",
    "output": ["no", "auto", "yes"],
    "asked": ["approve 500?", "approve 900?"],
    "hits": {"review:20": 1, "review:500": 1, "review:900": 1},
}
