"""An answer is a model as a node's output, and plain data in resume_inputs."""

from pydantic import BaseModel

from orchestrator import START, Context, Event, RequestInput, Workflow, node


class Verdict(BaseModel):
    granted: bool
    remark: str = ""


def ask_manager(node_input):
    yield RequestInput(message="manager?", payload=node_input, response_schema=Verdict)


@node(rerun_on_resume=True)
async def ask_finance(ctx: Context, node_input):
    reply = ctx.resume_inputs.get("finance")
    if reply is None:
        yield RequestInput(interrupt_id="finance", message="finance?", response_schema=Verdict)
        return
    yield Event(output=[reply["granted"], reply.get("remark")])


def tell(node_input) -> Event:
    return Event(message=f"finance said {node_input}")


@node(rerun_on_resume=True)
async def desk(ctx: Context, claim: dict) -> Event:
    verdict = await ctx.run_node(ask_manager, claim)
    if not verdict.granted:
        return Event(message="refused")
    return await ctx.run_node(tell, await ctx.run_node(ask_finance, claim))


root = Workflow(name="tutorial_answer_forms", edges=[(START, desk)])
INPUT = {"cents": 250000}
ANSWERS = {"manager?": {"granted": True}, "finance?": {"granted": False, "remark": "late"}}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": None,
    "messages": ["finance said [False, 'late']"],
    "asked": ["finance?", "manager?"],
}
