"""More flows of the stored fixtures, for runs that were caught in the middle. A later release must not edit them."""

from orchestrator import START, Context, RequestInput, RetryConfig, Workflow, node

world = {"broken": False, "fee": 1}


@node(retry_config=RetryConfig(max_attempts=3, initial_delay=600, max_delay=600))
def flaky(ctx: Context):
    if world["broken"]:
        raise ConnectionError("The gateway is down")
    return ctx.attempt_count


def charge(node_input):
    return node_input


def approve():
    return RequestInput(message="Go on?")


async def with_a_fee(ctx: Context):
    fee = await ctx.run_node(charge, world["fee"])
    return [fee, await ctx.run_node(approve)]


def survey(ctx: Context):
    ctx.state["notes"] = ["a long note " * 100] * 8
    yield from (RequestInput(interrupt_id=f"q{number}", message=f"Question {number}?") for number in range(3))


def add_a_note(ctx: Context, node_input):
    ctx.state["notes"].append("one more")
    return [node_input, len(ctx.state["notes"])]


retrying = Workflow(name="retrying", edges=[(START, flaky)])
fees = Workflow(name="fees", edges=[(START, with_a_fee)])
surveying = Workflow(name="surveying", edges=[(START, survey, add_a_note)])
wide = Workflow(name="wide", edges=[(START, node(charge, parallel_worker=True))])
gated = Workflow(name="gated", edges=[(START, node(charge, parallel_worker=True, max_parallel_workers=2))])
