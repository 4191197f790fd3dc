"""A child's date, decimal, tuple and int keys keep their types across a pause."""

import datetime
import decimal

from orchestrator import START, Context, RequestInput, Workflow, node


def statement(node_input):
    return {"day": datetime.date(2026, 2, 3), "total": decimal.Decimal("10.10"), "pair": (1, 2), "by_year": {2026: 1}}


def ask(node_input):
    yield RequestInput(message="send it?")


@node(rerun_on_resume=True)
async def flow(ctx: Context, node_input):
    result = await ctx.run_node(statement)
    await ctx.run_node(ask)
    return {key: repr(value) for key, value in result.items()}


root = Workflow(name="untyped_values_across_pause", edges=[(START, flow)])
INPUT = "S-2"
ANSWERS = {"send it?": "yes"}
# google-adk 2.17.1 gives another result.
EXPECT = {
    "status": "completed",
    "output": {
        "by_year": "{2026: 1}",
        "day": "datetime.date(2026, 2, 3)",
        "pair": "(1, 2)",
        "total": "Decimal('10.10')",
    },
    "asked": ["send it?"],
}
