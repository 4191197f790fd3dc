"""A parent can catch a child's timeout as a NodeTimeoutError."""

import asyncio

from orchestrator import START, Context, NodeTimeoutError, Workflow, node


@node(timeout=0.3)
async def live_rate(node_input):
    await asyncio.sleep(1.5)
    return "live"


@node(rerun_on_resume=True)
async def rate(ctx: Context, node_input):
    try:
        return await ctx.run_node(live_rate, node_input)
    except NodeTimeoutError as cause:
        return [cause.node_name, cause.timeout]


root = Workflow(name="timeout_caught", edges=[(START, rate)])
INPUT = "USD"
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": ["live_rate", 0.3]}
