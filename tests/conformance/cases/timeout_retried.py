"""A timeout applies per attempt and can be retried."""

import asyncio

from orchestrator import START, Context, NodeTimeoutError, RetryConfig, Workflow, node
from tests.support.probe import hit


@node(timeout=0.7, retry_config=RetryConfig(max_attempts=2, initial_delay=0.01, exceptions=[NodeTimeoutError]))
async def charge(ctx: Context, node_input):
    await asyncio.sleep(1.5 if hit("charge") == 1 else 0)
    return ctx.attempt_count


root = Workflow(name="timeout_retried", edges=[(START, charge)])
INPUT = "O-18"
EXPECT = {"status": "completed", "output": 2, "hits": {"charge": 2}}
