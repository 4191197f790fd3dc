"""A parameter of any name receives the input, and a bare @node may call children."""

from pydantic import BaseModel

from orchestrator import Context, Event, Workflow, node
from tests.support.probe import hit


class Audit(BaseModel):
    gaps: list[str]


def audit(claim: dict):
    hit("audit")
    return Audit(gaps=[key for key in ("iban", "reason") if key not in claim])


def fill(job: dict):
    return job["claim"] | {job["gap"]: "given"}


@node
async def complete_claim(ctx: Context, customer_claim: dict):
    claim = customer_claim
    report = await ctx.run_node(audit, claim)
    while report.gaps:
        yield Event(state={"gaps": report.gaps})
        claim = await ctx.run_node(fill, {"claim": claim, "gap": report.gaps[0]})
        report = await ctx.run_node(audit, claim)
    yield Event(output=claim)


root = Workflow(name="tutorial_named_input", edges=[("START", complete_claim)])
INPUT = {"order": "O-1"}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": {"order": "O-1", "iban": "given", "reason": "given"},
    "state": {"gaps": ["reason"]},
    "hits": {"audit": 3},
}
