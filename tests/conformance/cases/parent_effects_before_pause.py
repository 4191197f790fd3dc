"""A parent's message and state increment before a pause take effect once."""

from orchestrator import START, Context, Event, RequestInput, Workflow, node


def ask(node_input):
    yield RequestInput(message="approve?")


@node(rerun_on_resume=True)
async def desk(ctx: Context, node_input):
    yield Event(message="case opened", state={"opened": ctx.state.get("opened", 0) + 1})
    yield await ctx.run_node(ask)


root = Workflow(name="parent_effects_before_pause", edges=[(START, desk)])
INPUT = "R-23"
ANSWERS = {"approve?": "yes"}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": "yes",
    "state": {"opened": 1},
    "messages": ["case opened"],
    "asked": ["approve?"],
}
