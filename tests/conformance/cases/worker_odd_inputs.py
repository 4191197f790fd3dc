"""parallel_worker maps an empty list to an empty list and treats a non-list as one item."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


@node(parallel_worker=True)
def review(node_input):
    hit("review")
    return {"item": node_input}


@node(rerun_on_resume=True)
async def flow(ctx: Context, node_input):
    return [await ctx.run_node(review, value) for value in node_input]


root = Workflow(name="worker_odd_inputs", edges=[(START, flow)])
INPUT = [[], "AB", {"id": 1}, None, [[1, 2]]]
EXPECT = {
    "status": "completed",
    "output": [[], [{"item": "AB"}], [{"item": {"id": 1}}], [{"item": None}], [{"item": [1, 2]}]],
    "hits": {"review": 4},
}
