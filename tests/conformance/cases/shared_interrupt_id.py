"""Items of a parallel worker that use the same interrupt_id are each asked separately."""

from orchestrator import START, Context, RequestInput, Workflow, node


@node(parallel_worker=True, rerun_on_resume=True)
def review(ctx: Context, node_input):
    if "verdict" not in ctx.resume_inputs:
        yield RequestInput(interrupt_id="verdict", message=f"refund {node_input}?")
        return
    yield [node_input, ctx.resume_inputs["verdict"]]


root = Workflow(name="shared_interrupt_id", edges=[(START, review)])
INPUT = [10, 9000]
ANSWERS = {"refund 10?": "yes", "refund 9000?": "no"}
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": [[10, "yes"], [9000, "no"]], "asked": ["refund 10?", "refund 9000?"]}
