"""Identical calls are separate executions, numbered per child name."""

from orchestrator import START, Context, Workflow, node
from tests.support.probe import hit


def ticket(ctx: Context, node_input):
    return [hit("ticket"), ctx.run_id, ctx.node_path]


def stamp(ctx: Context, node_input):
    return ctx.node_path


@node(rerun_on_resume=True)
async def desk(ctx: Context, node_input):
    return [await ctx.run_node(step, "same") for step in (ticket, stamp, ticket)]


root = Workflow(name="dyn_same_call_twice", edges=[(START, desk)])
INPUT = "go"
EXPECT = {
    "status": "completed",
    "output": [
        [1, "1", "dyn_same_call_twice@1/desk@1/ticket@1"],
        "dyn_same_call_twice@1/desk@1/stamp@1",
        [2, "2", "dyn_same_call_twice@1/desk@1/ticket@2"],
    ],
    "hits": {"ticket": 2},
}
