"""`ctx.run_node`, its options, and children's errors."""

import asyncio
import threading

from orchestrator import DEFAULT_ROUTE, START, Event, NodeError, Workflow, WorkflowDataError, node
from tests.conformance.harness import case, graph
from tests.conformance.steps import DeclinedError, ask, decline, echo, mark, nothing, path, pay, route


def run_id(ctx):
    return ctx.run_id


@case(output=["1", "2", "my run_id@home/x"])
async def an_empty_run_id_is_automatic_and_any_other_is_kept(ctx):
    return [await ctx.run_node(run_id, run_id=given) for given in ("", None, "my run_id@home/x")]


@case(output=[True, True], hits={"pay 1": 1, "pay 3": 1})
async def a_run_id_with_another_input_is_an_error_that_names_it(ctx):
    await ctx.run_node(pay, 1, run_id="order-7")
    (later,) = await asyncio.gather(ctx.run_node(pay, 2, run_id="order-7"), return_exceptions=True)
    _, twin = await asyncio.gather(*(ctx.run_node(pay, n, run_id="order-8") for n in (3, 4)), return_exceptions=True)
    return [isinstance(e, WorkflowDataError) and id in str(e) for e, id in ((later, "order-7"), (twin, "order-8"))]


@case(output=["paid 1", 1], hits={"pay 1": 1})
async def two_children_may_share_a_run_id(ctx):
    return [await ctx.run_node(child, 1, run_id="order-7") for child in (pay, echo)]


async def declining_parent(ctx, node_input):
    await ctx.run_node(decline, node_input)


@case(answers={"go?": "yes"}, output=["A was declined", "A", 51, True, True], hits={"decline A": 1})
async def a_childs_error_keeps_class_text_attributes_and_traceback_and_is_not_repeated(ctx):
    try:
        await ctx.run_node(declining_parent, "A")
    except DeclinedError as error:
        await ctx.run_node(ask, "go?")
        remote = str(error.__cause__)
        return [str(error), error.order, error.code, "raise DeclinedError(" in remote, "decline@1" in remote]


def raises_local_class():
    class LocalError(Exception):
        pass

    raise LocalError("unknown here")


@case(output=True)
async def an_error_whose_class_is_not_loaded_is_a_node_error_that_names_it(ctx):
    try:
        await ctx.run_node(raises_local_class)
    except NodeError as error:
        return str(error).endswith("LocalError: unknown here")


def raises_with_a_lock():
    error = ConnectionError("refused")
    error.lock, error.host = threading.Lock(), "bank"
    raise error


@case(output=["refused", "bank", False])
async def an_unstorable_attribute_of_an_error_stays_behind(ctx):
    try:
        await ctx.run_node(raises_with_a_lock)
    except ConnectionError as error:
        return [str(error), error.host, hasattr(error, "lock")]


@case(input="A", error="DeclinedError: A was declined", hits={"decline A": 1})
async def an_uncaught_error_fails_the_run_as_itself(ctx, node_input):
    await ctx.run_node(declining_parent, node_input)


async def delegates(ctx, node_input):
    ctx.state["returned"] = await ctx.run_node(route, node_input, use_as_output=True)


@graph(input="x", output="x", state={"returned": "x"}, hits={"default": 1})
def use_as_output_passes_on_the_output_and_not_the_route():
    return [(START, delegates, {"x": node(mark, name="x"), DEFAULT_ROUTE: node(mark, name="default")})]


@case(error="ValueError", hits={"pay 1": 1})
async def use_as_output_works_once(ctx):
    for order in (1, 2):
        await ctx.run_node(pay, order, use_as_output=True)


@case(output="own")
async def a_parents_own_output_wins_over_use_as_output(ctx):
    await ctx.run_node(echo, "child's", use_as_output=True)
    return "own"


def branch(ctx):
    return ctx.branch


async def inner_branches(ctx):
    return [await ctx.run_node(branch), await ctx.run_node(branch, use_sub_branch=True)]


@case(output=[None, "branch@2", "audit", None, ["inner_branches@1", "inner_branches@1.branch@2"]])
async def branches_are_named_and_inherited(ctx):
    return [
        await ctx.run_node(branch),
        await ctx.run_node(branch, use_sub_branch=True),
        await ctx.run_node(branch, override_branch="audit"),
        await ctx.run_node(branch, override_isolation_scope="scope"),
        await ctx.run_node(inner_branches, use_sub_branch=True),
    ]


silent = Workflow(name="silent", edges=[(START, nothing)])
loud = Workflow(name="loud", edges=[(START, echo)])


@case(hits={"pay 1": 1})
async def raise_on_wait_stops_the_parent_when_a_workflow_gives_no_output(ctx):
    await ctx.run_node(pay, await ctx.run_node(loud, 1, raise_on_wait=True))
    await ctx.run_node(silent, raise_on_wait=True)
    return await ctx.run_node(pay, 2)


@case()
async def raise_on_wait_is_never_handed_over_as_a_result(ctx):
    (approved,) = await asyncio.gather(ctx.run_node(silent, raise_on_wait=True), return_exceptions=True)
    if approved:
        await ctx.run_node(pay, 1)


@case(output="done")
async def a_call_that_is_never_awaited_does_nothing(ctx):
    ctx.run_node(pay, 1).close()
    return await ctx.run_node(echo, "done")


async def pay_twice(ctx):
    await ctx.run_node(pay, 1)
    await ctx.run_node(pay, 2)


@case(output="done", hits={"pay 1": 1, "pay 2": 1})
async def a_detached_task_is_waited_for(ctx):
    ctx.kept = asyncio.create_task(pay_twice(ctx))
    return "done"


@case(error="A was declined", hits={"decline A": 1})
async def a_detached_tasks_failure_fails_the_run(ctx):
    ctx.kept = asyncio.create_task(ctx.run_node(decline, "A"))
    return "done"


@case(answers={"go?": "yes"}, output="yes")
async def a_pause_is_no_exception(ctx):
    try:
        return await ctx.run_node(ask, "go?")
    except BaseException:
        ctx.state["noticed"] = True
        await ctx.run_node(pay, "nobody")


@case(error="async def")
def a_blocking_function_that_calls_a_child_is_told_the_remedy(ctx):
    asyncio.run(ctx.run_node(echo, 1))


@case(output="a_generator_may_be_a_parent@1/path@2", messages=["between"])
async def a_generator_may_be_a_parent(ctx):
    await ctx.run_node(path)
    yield Event(message="between")
    yield await ctx.run_node(path)
