"""`parallel_worker`."""

from orchestrator import START, RequestInput, node
from tests.conformance.harness import case, graph, hit, reached
from tests.conformance.steps import DeclinedError, after, attempts, decline, echo, fail_once, hang, path, pay


def each(function, **options):
    return node(function, parallel_worker=True, **options)


@graph(input=[None, 0, 0, None], output=[None, 0, 0, None])
def items_keep_none_and_duplicates():
    return [(START, each(echo))]


async def second_first(ctx, node_input):
    if node_input == 1:
        await reached(ctx, "pay 3")
    return pay(ctx, node_input)


@graph(input=[1, 2, 3], output=["paid 1", "paid 2", "paid 3"], hits={"pay 1": 1, "pay 2": 1, "pay 3": 1})
def outputs_are_in_input_order_whatever_finishes_first():
    return [(START, each(second_first))]


@case(output="[(1, 2)]")
async def a_tuple_is_one_item(ctx):
    return repr(await ctx.run_node(each(echo), (1, 2)))


@graph(input=[0, 0], output=["path@1/path@1", "path@1/path@2"])
def items_are_numbered_under_the_batch():
    return [(START, each(path))]


@graph(input=["A", "B", "C"], error="A was declined", hits={"decline A": 1})
def after_a_failure_waiting_items_never_start():
    return [(START, each(decline, max_parallel_workers=1))]


async def hangs_or_fails(ctx, node_input):
    if node_input == "fails":
        await after(ctx, "running")
        raise DeclinedError("B", code=1)
    hit(ctx, "running")
    try:
        await hang()
    finally:
        hit(ctx, "cancelled")


@graph(input=["hangs", "fails"], error="B was declined", hits={"running": 1, "cancelled": 1})
def after_a_failure_running_items_are_cancelled():
    return [(START, each(hangs_or_fails))]


async def maybe_hangs(node_input):
    return await hang() if node_input == "hangs" else node_input


@case(output=["fine", "NodeTimeoutError"])
async def a_timeout_applies_to_each_item(ctx):
    fine, late = await ctx.run_node(each(maybe_hangs, timeout=1, return_exceptions=True), ["fine", "hangs"])
    return [fine, type(late).__name__]


def pay_or_decline(ctx, node_input):
    return decline(ctx, node_input) if node_input == "B" else pay(ctx, node_input)


@case(output=["paid A", 51, "paid C"], hits={"pay A": 1, "decline B": 2, "pay C": 1})
async def return_exceptions_collects_failures_after_their_retries(ctx):
    batch = each(pay_or_decline, return_exceptions=True, max_parallel_workers=1, retry_config=attempts(2))
    return [item.code if isinstance(item, DeclinedError) else item for item in await ctx.run_node(batch, list("ABC"))]


def asks_or_counts(ctx, node_input):
    if node_input == "ask" and not ctx.resume_inputs:
        return RequestInput(interrupt_id="go", message="go?")
    return hit(ctx, "turn")


@graph(input=["ask", "x", "y"], answers={"go?": "yes"}, output=[3, 1, 2], hits={"turn": 3})
def an_item_that_waits_for_a_person_gives_up_its_place():
    return [(START, each(asks_or_counts, max_parallel_workers=1, rerun_on_resume=True))]


def pay_or_fail_once(ctx, node_input):
    return fail_once(ctx, node_input) if node_input == "B" else pay(ctx, node_input)


@graph(input=list("AABA"), retries=1, output=["paid A", "paid A", "did B", "paid A"], hits={"pay A": 3, "try B": 2})
def retrying_the_run_keeps_finished_items():
    return [(START, each(pay_or_fail_once, max_parallel_workers=1))]


def is_large(node_input):
    return node_input > 100


@graph(
    input=[5, 500],
    answers={"Run pay?": {"confirmed": False}},
    output=["paid 5", {"error": "pay was not run, because its confirmation was refused."}],
    hits={"pay 5": 1},
)
def each_item_is_confirmed_by_itself():
    return [(START, each(pay, require_confirmation=is_large))]
