"""Annotated dates, decimals, enums and bytes keep their values across a pause."""

import datetime
import decimal
import enum

from pydantic import BaseModel

from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


class Reason(enum.StrEnum):
    DAMAGED = "damaged"


class Refund(BaseModel):
    day: datetime.date
    total: decimal.Decimal
    reason: Reason


def draft(node_input) -> Refund:
    hit("draft")
    return Refund(day=datetime.date(2026, 2, 3), total=decimal.Decimal("10.10"), reason=Reason.DAMAGED)


def label(node_input) -> bytes:
    hit("label")
    return b"\x89PNG\xff"


def ask(node_input):
    yield RequestInput(message="send it?")


def send(node_input: Refund):
    return [node_input.day.isoformat(), str(node_input.total * 2), node_input.reason.name]


@node(rerun_on_resume=True)
async def flow(ctx: Context, node_input):
    refund = await ctx.run_node(draft, node_input)
    image = await ctx.run_node(label, node_input)
    await ctx.run_node(ask, node_input)
    return [await ctx.run_node(send, refund), image.hex()]


root = Workflow(name="value_typed_across_pause", edges=[(START, flow)])
INPUT = "R-4"
ANSWERS = {"send it?": "yes"}
EXPECT = {
    "status": "completed",
    "output": [["2026-02-03", "20.20", "DAMAGED"], "89504e47ff"],
    "asked": ["send it?"],
    "hits": {"draft": 1, "label": 1},
}
