"""A rerun node with two open requests runs again after each answer and repeats what is still open."""

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


@node(rerun_on_resume=True)
def cosign(ctx: Context, node_input):
    hit("cosign")
    missing = [role for role in node_input if role not in ctx.resume_inputs]
    for role in missing:
        yield RequestInput(interrupt_id=role, message=f"{role} ok?")
    if not missing:
        yield [ctx.resume_inputs[role] for role in node_input]


root = Workflow(name="ask_two_rerun", edges=[(START, cosign)])
INPUT = ["finance", "legal"]
ANSWERS = {"finance ok?": "yes", "legal ok?": "no"}
EXPECT = {"status": "completed", "output": ["yes", "no"], "asked": ["finance ok?", "legal ok?"], "hits": {"cosign": 3}}
