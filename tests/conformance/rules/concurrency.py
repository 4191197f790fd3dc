"""asyncio inside a parent, and recorded time and chance."""

import asyncio
import datetime as dt

from orchestrator import RequestInput, node
from tests.conformance.harness import case, hit
from tests.conformance.steps import DeclinedError, after, ask, decline, echo, hang, pay

GO = {"go?": "yes"}


@case(answers=GO, output="fast", hits={"pay fast": 1})
async def a_race_keeps_its_winner_after_the_loser_has_finished(ctx):
    tasks = [asyncio.create_task(ctx.run_node(after, "pay fast")), asyncio.create_task(ctx.run_node(echo, "fast"))]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    winner = done.pop().result()
    await ctx.run_node(pay, winner)
    await asyncio.wait(tasks)
    await ctx.run_node(ask, "go?")
    return winner


@case(output=["timed out", "in time"])
async def wait_for_is_a_durable_timer(ctx):
    try:
        first = await asyncio.wait_for(ctx.run_node(hang), 0.2)
    except TimeoutError:
        first = "timed out"
    return [first, await asyncio.wait_for(ctx.run_node(echo, "in time"), 3600)]


@case(answers=GO, output="timed out", hits={"pay 1": 1})
async def timeout_is_a_durable_timer(ctx):
    await ctx.run_node(pay, 1)
    try:
        async with asyncio.timeout(0.2):
            await ctx.run_node(hang)
            await ctx.run_node(pay, 2)
    except TimeoutError:
        await ctx.run_node(ask, "go?")
        return "timed out"


@case(output=[0, 1])
async def wait_takes_a_timeout(ctx):
    done, pending = await asyncio.wait([task := asyncio.create_task(ctx.run_node(hang))], timeout=0.2)
    task.cancel()
    return [len(done), len(pending)]


@case(output=["A"], hits={"decline A": 1})
async def a_task_group_cancels_the_rest_and_groups_the_error(ctx):
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.run_node(hang))
            group.create_task(ctx.run_node(decline, "A"))
    except* DeclinedError as errors:
        orders = [error.order for error in errors.exceptions]
    return orders


async def guarded(ctx):
    try:
        await ctx.run_node(hang)
    finally:
        await ctx.run_node(pay, "back")


@case(answers=GO, output=True, hits={"pay back": 1})
async def a_cancelled_helper_cleans_up_once(ctx):
    task = asyncio.create_task(guarded(ctx))
    await ctx.run_node(echo)
    task.cancel()
    await asyncio.wait([task])
    await ctx.run_node(ask, "go?")
    return task.cancelled()


@case(answers=GO, output=[f"paid {n}" for n in range(6)], hits={f"pay {n}": 1 for n in range(6)})
async def as_completed_behind_a_semaphore_replays(ctx):
    gate = asyncio.Semaphore(2)

    async def one(order):
        async with gate:
            return await ctx.run_node(pay, order)

    paid = [await next_one for next_one in asyncio.as_completed([one(n) for n in range(6)])]
    await ctx.run_node(ask, "go?")
    return sorted(paid)


@case(answers=GO, output=["paid 0", "paid 1", "paid 2"], hits={f"pay {n}": 1 for n in range(3)})
async def queues_and_events_pass_work_between_tasks(ctx):
    orders, open_, paid = asyncio.Queue(), asyncio.Event(), []

    async def consume():
        await open_.wait()
        while (order := await orders.get()) is not None:
            paid.append(await ctx.run_node(pay, order))

    consumer = asyncio.create_task(consume())
    for order in (0, 1, 2, None):
        orders.put_nowait(await ctx.run_node(echo, order))
    await ctx.run_node(ask, "go?")
    open_.set()
    await consumer
    return paid


@case(answers=GO, output=[True, True])
async def sleeps_move_the_recorded_clock(ctx):
    began = ctx.now()
    await ctx.sleep(dt.timedelta(seconds=0.2))
    slept = ctx.now()
    await asyncio.sleep(0.2)
    await ctx.run_node(ask, "go?")
    return [(later - earlier).total_seconds() >= 0.15 for earlier, later in ((began, slept), (slept, ctx.now()))]


@case(output="done")
async def sleeps_that_end_on_half_a_millisecond_replay(ctx):
    await ctx.run_node(echo)
    await asyncio.gather(*(asyncio.sleep(0.0005 + n / 1000) for n in range(12)))
    return await ctx.run_node(echo, "done")


@case(answers=GO, output=[True, 2, 2])
async def time_and_chance_are_the_same_on_every_replay(ctx):
    def draw():
        return [ctx.now(), ctx.uuid(), ctx.random()]

    drawn = [draw()]
    stored = [await ctx.run_node(echo, drawn[0])]
    drawn.append(draw())
    stored.append(await ctx.run_node(echo, drawn[1]))
    await ctx.run_node(ask, "go?")
    return [drawn == stored and drawn[0][0].tzinfo is dt.UTC, len({d[1] for d in drawn}), len({d[2] for d in drawn})]


async def sleep_then_pay(ctx, order, sleeps):
    for seconds in sleeps:
        await asyncio.sleep(seconds)
    return await ctx.run_node(pay, order)


@case(answers=GO, output=[f"paid {n}" for n in range(5)], hits={f"pay {n}": 1 for n in range(5)})
async def helpers_that_sleep_alike_before_the_first_call_replay(ctx):
    paid = await asyncio.gather(*(sleep_then_pay(ctx, order, [0.05]) for order in range(5)))
    await ctx.run_node(ask, "go?")
    return paid


@case(answers=GO, output=["paid A", "paid B"], hits={"pay A": 1, "pay B": 1})
async def skipped_sleeps_end_in_the_order_of_the_real_ones(ctx):
    paid = await asyncio.gather(sleep_then_pay(ctx, "A", [0.4, 0.4]), sleep_then_pay(ctx, "B", [0.6]))
    await ctx.run_node(ask, "go?")
    return paid


@case(answers=GO, output="REAL")
async def io_before_the_first_call_is_real(ctx):
    word = await ctx.run_node(echo, await asyncio.to_thread(str.upper, "real"))
    await ctx.run_node(ask, "go?")
    return word


@case(error="concurrency.py, line")
async def io_after_the_first_call_fails_with_its_line_even_if_caught(ctx):
    await ctx.run_node(echo)
    try:
        await asyncio.to_thread(hit, ctx, "thread")
    except Exception:
        await ctx.run_node(pay, 1)


@case(error="move the I/O into a node")
async def waiting_for_what_can_never_come_fails_with_the_remedy(ctx):
    await ctx.run_node(echo)
    await asyncio.Event().wait()


@case(answers=GO, output="timed out")
@node(rerun_on_resume=True)
async def a_timeout_that_fired_stays_fired_after_the_parents_own_question(ctx):
    try:
        outcome = await asyncio.wait_for(ctx.run_node(hang), 0.2)
    except TimeoutError:
        outcome = "timed out"
    return outcome if ctx.resume_inputs else RequestInput(interrupt_id="go", message="go?")
