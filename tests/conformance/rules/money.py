"""Ways in which a replay or a retry might mix up results, pay twice or skip an approval."""

import asyncio
import functools
import random
from typing import Literal

from pydantic import BaseModel

from orchestrator import Node, RequestInput, WorkflowDataError, node
from tests.conformance.harness import case
from tests.conformance.steps import DeclinedError, ask, attempts, decline, echo, fail_once, hang, pay

GO = {"go?": "yes"}


async def in_any_order(ctx, calls):
    """Makes the calls in another order on each replay, and gives their results in the order asked."""
    order = random.SystemRandom().sample(range(len(calls)), len(calls))
    results = await asyncio.gather(*(ctx.run_node(*calls[n]) for n in order))
    for _ in range(3):
        await ctx.run_node(echo)
    await ctx.run_node(ask, "go?")
    return [result for _, result in sorted(zip(order, results, strict=True))]


class Credit(BaseModel):
    cents: int


class Debit(BaseModel):
    cents: int


class Hold(BaseModel):
    kind: Literal["hold"] = "hold"
    cents: int


LOOK_ALIKES = [Credit(cents=1), Debit(cents=1), Hold(cents=1), {"cents": 1}, 1, 1.0, True, "1", [1], (1,), {1}]


def shown(node_input):
    return repr(node_input)


@case(answers=GO, output=[repr(value) for value in LOOK_ALIKES])
async def inputs_that_look_alike_keep_their_own_results(ctx):
    return await in_any_order(ctx, [(shown, value) for value in LOOK_ALIKES])


@case(output="refused")
async def a_run_id_tells_two_models_with_the_same_fields_apart(ctx):
    await ctx.run_node(shown, Credit(cents=1), run_id="order-7")
    try:
        return await ctx.run_node(shown, Debit(cents=1), run_id="order-7")
    except WorkflowDataError:
        return "refused"


class Bank(Node):
    region: str

    async def run_node_impl(self, *, ctx, node_input):
        yield self.region


BANKS = [Bank(name="bank", region=region) for region in "abcde"]


@case(answers=GO, output=list("abcde"))
async def declared_nodes_with_one_name_keep_their_own_results(ctx):
    return await in_any_order(ctx, [(bank, 1) for bank in BANKS])


@case(answers=GO, output=list("abcde"))
async def copies_of_built_nodes_with_one_name_keep_their_own_results(ctx):
    return await in_any_order(ctx, [(node(Bank(name="bank", region=r), timeout=60), 1) for r in "abcde"])


def in_region(region):
    @functools.wraps(echo)
    def wrapper(node_input):
        return region

    return wrapper


WRAPPED = [in_region(region) for region in "abcde"]


@case(answers=GO, output=list("abcde"))
async def wrappers_of_one_function_keep_their_own_results(ctx):
    return await in_any_order(ctx, [(wrapper, 1) for wrapper in WRAPPED])


def ask_for_caller(ctx):
    return RequestInput(message=f"approve {ctx.run_id}?")


@case(
    answers={"approve 1?": True, "approve 2?": False, "first?": 1, "second?": 1},
    hits={"pay second": 1, "try x": 2},
    retries=1,
)
async def identical_approvals_stay_with_their_helpers_through_a_retry(ctx):
    async def helper(name, question):
        await ctx.run_node(ask, question)
        if await ctx.run_node(ask_for_caller):
            await ctx.run_node(pay, name)

    await asyncio.gather(helper("first", "second?"), helper("second", "first?"))
    await ctx.run_node(fail_once, "x")


@case(retries=1, output="did receipt", hits={"try card": 1, "pay voucher": 1, "try receipt": 2})
async def a_failure_inside_a_fallback_does_not_reopen_what_it_replaced(ctx):
    try:
        return await ctx.run_node(fail_once, "card")
    except DeclinedError:
        await ctx.run_node(pay, "voucher")
        return await ctx.run_node(fail_once, "receipt")


@case(retries=1, output="did receipt", hits={"try card": 1, "pay voucher": 1, "try receipt": 2})
async def nor_does_one_in_a_task_group_inside_a_fallback(ctx):
    try:
        return await ctx.run_node(fail_once, "card")
    except DeclinedError:
        await ctx.run_node(pay, "voucher")
        async with asyncio.TaskGroup() as group:
            receipt = group.create_task(ctx.run_node(fail_once, "receipt"))
        return receipt.result()


@case(output="voucher", hits={"try card": 1, "pay voucher": 1})
@node(retry_config=attempts(2))
async def nor_does_a_bug_inside_a_fallback(ctx):
    try:
        return await ctx.run_node(fail_once, "card")
    except DeclinedError:
        await ctx.run_node(pay, "voucher")
        return {2: "voucher"}[ctx.attempt_count]


@case(output="did card", hits={"pay fee": 1, "try card": 2, "pay back": 1})
@node(retry_config=attempts(2))
async def an_error_raised_from_a_childs_retries_that_child_alone(ctx):
    await ctx.run_node(pay, "fee")
    try:
        return await ctx.run_node(fail_once, "card")
    except DeclinedError as error:
        await ctx.run_node(pay, "back")
        raise RuntimeError("gave up") from error


@case(output="did card", hits={"pay fee": 1, "try card": 2})
@node(retry_config=attempts(2))
async def so_does_an_error_raised_in_its_place(ctx):
    await ctx.run_node(pay, "fee")
    try:
        return await ctx.run_node(fail_once, "card")
    except DeclinedError:
        raise RuntimeError("gave up")  # noqa: B904


async def slow_at_first(ctx, node_input):
    """Its input is the same on both attempts of its parent, so state tells them apart."""
    return await hang() if ctx.state["temp:attempt"] == 1 else "in time"


@case(output="in time", hits={"pay 1": 1})
@node(retry_config=attempts(2), timeout=4)
async def a_parents_timeout_keeps_finished_children(ctx):
    ctx.state["temp:attempt"] = ctx.attempt_count
    await ctx.run_node(pay, 1)
    return await ctx.run_node(slow_at_first)


@case(output="in time", hits={"pay 1": 1, "pay back": 1})
@node(retry_config=attempts(2))
async def a_timer_of_its_own_keeps_finished_children_even_after_a_clean_up(ctx):
    ctx.state["temp:attempt"] = ctx.attempt_count
    await ctx.run_node(pay, 1)
    try:
        return await asyncio.wait_for(ctx.run_node(slow_at_first), 3)
    except TimeoutError:
        await ctx.run_node(pay, "back")
        raise


def key(ctx):
    return ctx.idempotency_key


@case(output=[1, 2], hits={"pay named": 1, "pay numbered": 2})
@node(retry_config=attempts(2))
async def a_parents_own_error_keeps_only_children_with_a_run_id(ctx):
    await ctx.run_node(pay, "named", run_id="order-7")
    await ctx.run_node(pay, "numbered")
    ctx.state[f"temp:{ctx.attempt_count}"] = [await ctx.run_node(key, run_id="kept"), await ctx.run_node(key)]
    await ctx.run_node(echo)
    if ctx.attempt_count == 1:
        raise RuntimeError("own")
    return [len(set(keys)) for keys in zip(ctx.state["temp:1"], ctx.state["temp:2"], strict=True)]


@case(error="order-7", hits={"pay 1": 1})
@node(retry_config=attempts(2))
async def a_retry_cannot_pay_a_finished_run_id_with_another_amount(ctx):
    await ctx.run_node(pay, ctx.attempt_count, run_id="order-7")
    raise RuntimeError("own")


@node(rerun_on_resume=True)
def approve_and_pay(ctx, node_input):
    if "ok" not in ctx.resume_inputs:
        return RequestInput(interrupt_id="ok", message=f"pay {node_input}?")
    if not ctx.resume_inputs["ok"]:
        return "refused"
    return decline(ctx, node_input) if node_input == 10 else pay(ctx, node_input)


@case(answers={"pay 10?": True, "pay 9000?": False}, error="order-7", asked=["pay 10?"], hits={"decline 10": 1})
@node(retry_config=attempts(2))
async def an_approval_does_not_pass_to_another_input_under_the_same_run_id(ctx):
    return await ctx.run_node(approve_and_pay, 10 if ctx.attempt_count == 1 else 9000, run_id="order-7")


@case(answers=GO, output="paid 1", hits={"pay 1": 1, "try x": 2}, retries=1)
async def retrying_the_run_keeps_answers_and_payments(ctx):
    await ctx.run_node(ask, "go?")
    paid = await ctx.run_node(pay, 1)
    await ctx.run_node(fail_once, "x")
    return paid
