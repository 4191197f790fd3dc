"""`RetryConfig` and `timeout`."""

import asyncio
import time

from orchestrator import START, NodeTimeoutError, RequestInput, Workflow, node
from tests.conformance.harness import case, graph, hit
from tests.conformance.steps import DeclinedError, attempts, decline, echo, fail_once, hang, pay


@case(output=True, hits={f"decline {n}": c for n, c in enumerate([1, 1, 1, 1, 3, 3, 3])})
async def the_config_says_how_often_and_for_which_errors(ctx):
    configs = [None, attempts(0), attempts(1), attempts(3, exceptions=[KeyError, "OSError"])]
    configs += [attempts(3, exceptions=[kind]) for kind in (DeclinedError, "DeclinedError", Exception)]
    calls = (ctx.run_node(node(decline, retry_config=config), n) for n, config in enumerate(configs))
    return all(isinstance(e, DeclinedError) for e in await asyncio.gather(*calls, return_exceptions=True))


@case(output=[3, "1"], hits={"same": 3})
@node(retry_config=attempts(3))
def attempts_count_from_one_under_one_run_id(ctx):
    assert hit(ctx, "same") == ctx.attempt_count
    if ctx.attempt_count < 3:
        raise ConnectionError
    return [ctx.attempt_count, ctx.run_id]


async def calls_decline(ctx):
    await ctx.run_node(decline, "A")


@graph({"retry_config": attempts(2)}, error="declined", hits={"decline A": 2})
def a_workflows_config_reaches_neither_dynamic_children_nor_the_workflow_itself():
    return [(START, calls_decline)]


@case(output=["waits", 0.3])
async def a_parents_timeout_includes_its_children(ctx):
    try:
        await ctx.run_node(node(waits, timeout=0.3))
    except NodeTimeoutError as error:
        return [error.node_name, error.timeout]


async def waits(ctx):
    await ctx.run_node(hang)


@graph({"timeout": 0.3}, error="NodeTimeoutError: a_workflow_may_have_a_timeout")
def a_workflow_may_have_a_timeout():
    return [(START, hang)]


@case(error="TimeoutError: the bank's own")
@node(timeout=60)
def a_nodes_own_timeout_error_stays_its_own():
    raise TimeoutError("the bank's own")


@case(error="NodeTimeoutError")
@node(timeout=0.2)
def a_blocking_function_that_overruns_never_succeeds():
    try:
        time.sleep(30)
    except BaseException:
        return "swallowed"


@case(answers={"go?": "yes"}, output=1, hits={"try A": 2})
@node(rerun_on_resume=True, retry_config=attempts(2))
def attempts_start_over_after_an_answer(ctx):
    if ctx.resume_inputs:
        return ctx.attempt_count
    fail_once(ctx, "A")
    return RequestInput(interrupt_id="go", message="go?")


@graph(input="A", retries=1, output="did paid A", hits={"pay A": 1, "try paid A": 2})
def retrying_the_run_goes_on_inside_a_nested_workflow():
    return [(START, echo, Workflow(name="inner", edges=[(START, pay, fail_once)]))]
