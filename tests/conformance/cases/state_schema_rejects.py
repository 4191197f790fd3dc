"""state_schema accepts declared and prefixed keys and fails the run on any other."""

from pydantic import BaseModel

from orchestrator import START, Context, Workflow
from tests.support.probe import hit


class Books(BaseModel):
    total: int = 0


def good(ctx: Context):
    ctx.state["total"] = 5
    ctx.state["user:seen"] = True


def bad(ctx: Context):
    ctx.state["totl"] = 6


def after(node_input):
    hit("after")


root = Workflow(name="state_schema_rejects", state_schema=Books, edges=[(START, good, bad, after)])
INPUT = "go"
EXPECT = {"status": "failed", "error": "totl", "state": {"total": 5, "user:seen": True}}
