"""resume_inputs accumulates when one node asks one question after another."""

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


@node(rerun_on_resume=True)
async def collect(ctx: Context, node_input):
    hit("collect")
    for field in node_input:
        if field not in ctx.resume_inputs:
            yield RequestInput(interrupt_id=field, message=f"your {field}?")
            return
    yield dict(ctx.resume_inputs)


root = Workflow(name="ask_rerun_in_steps", edges=[(START, collect)])
INPUT = ["iban", "holder"]
ANSWERS = {"your iban?": "NL00TEST", "your holder?": "Ines"}
EXPECT = {
    "status": "completed",
    "output": {"holder": "Ines", "iban": "NL00TEST"},
    "asked": ["your holder?", "your iban?"],
    "hits": {"collect": 3},
}
