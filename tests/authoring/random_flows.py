"""An interpreter for random nested flows. It runs in the test's process, so its books are plain lists."""

import asyncio
import itertools

from orchestrator import START, Event, JoinNode, RequestInput, RetryConfig, Workflow, node

paid, tried, mixed_up = [], [], []
TWICE = RetryConfig(max_attempts=2, initial_delay=0)
LEAVES = ["pay", "pay", "nothing", "flaky", "approve", "approve", "sleep", "count", "ticket", "say", "fail"]
BRANCHES = ["sequence", "gather", "collect", "race", "open race", "completed", "group", "batch", "graph"]
WRAPPERS = ["fallback", "deadline", "child", "retried", "asks", "own error", "finally"]


def grow(rng, depth, ids=None):
    """A plan is `[kind, id, seconds, parts]`."""
    ids = ids or itertools.count()
    kind = rng.choice(LEAVES if depth == 0 else BRANCHES + WRAPPERS)
    count = 0 if depth == 0 else 1 if kind in WRAPPERS else rng.randint(2, 3)
    parts = [grow(rng, rng.randrange(max(depth - 2, 0), depth), ids) for _ in range(count)]
    return [kind, next(ids), rng.randrange(10_000, 1_000_000), parts]


class DeclinedError(Exception):
    pass


def pay(node_input):
    paid.append(node_input)
    return node_input


def nothing(node_input):
    paid.append(node_input)


def fail(node_input):
    raise DeclinedError(node_input)


def flaky(node_input):
    tried.append(node_input)
    return fail(node_input) if tried.count(node_input) == 1 else pay(node_input)


def ask(node_input):
    return RequestInput(message=node_input)


def ticket(ctx):
    ctx.state["tickets"] = ctx.state.get("tickets", 0) + 1
    return ctx.state["tickets"]


def echo(node_input):
    return node_input


async def checked(ctx, child, value):
    result = await ctx.run_node(child, value)
    if result != value:
        mixed_up.append((value, result))
    return result


async def part(ctx, node_input):
    return await follow(ctx, node_input)


@node(rerun_on_resume=True)
async def asks(ctx, node_input):
    id, plan = node_input
    result = await follow(ctx, plan)
    return result if ctx.resume_inputs else RequestInput(interrupt_id="own", message=f"own {id}")


@node(retry_config=TWICE)
async def errs(ctx, node_input):
    result = await ctx.run_node(part, node_input, run_id="kept")
    if ctx.attempt_count == 1:
        raise RuntimeError("own")
    return result


async def says(node_input):
    return Event(message=node_input)


async def left(ctx, node_input):
    return await follow(ctx, node_input[0])


async def right(ctx, node_input):
    return [await follow(ctx, plan) for plan in node_input[1:]]


fork = Workflow(name="fork", edges=[(START, (left, right), JoinNode(name="both"))])
retried = node(part, name="retried", retry_config=TWICE)
batch = node(part, name="batch", parallel_worker=True, max_parallel_workers=2)
random_flow = Workflow(name="random_flow", edges=[(START, part)])


async def follow(ctx, plan):
    kind, id, seconds, parts = plan
    match kind:
        case "pay":
            return await checked(ctx, pay, f"{id}")
        case "flaky":
            return await checked(ctx, flaky, f"{id}")
        case "nothing" | "fail" | "say":
            return await ctx.run_node({"nothing": nothing, "fail": fail, "say": says}[kind], f"{id}")
        case "approve":
            return await ctx.run_node(ask, f"approved {id}") and await checked(ctx, pay, f"approved {id}")
        case "sleep":
            return await ctx.sleep(seconds)
        case "ticket":
            return await ctx.run_node(ticket)
        case "count":
            ctx.state[f"count {id}"] = ctx.state.get(f"count {id}", 0) + 1
            return await checked(ctx, echo, [id, ctx.state.get("tickets")])
        case "sequence":
            return [await follow(ctx, plan) for plan in parts]
        case "gather" | "collect":
            results = await asyncio.gather(*(follow(ctx, plan) for plan in parts), return_exceptions=kind == "collect")
            return [type(result).__name__ if isinstance(result, Exception) else result for result in results]
        case "completed":
            return [await result for result in asyncio.as_completed([follow(ctx, plan) for plan in parts])]
        case "group":
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(follow(ctx, plan)) for plan in parts]
            return [task.result() for task in tasks]
        case "race" | "open race":
            tasks = [asyncio.create_task(follow(ctx, plan)) for plan in parts]
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in pending if kind == "race" else ():
                task.cancel()
            winner = done.pop()
            return [winner.result(), await checked(ctx, pay, f"{id}: winner {tasks.index(winner)}")]
        case "fallback":
            try:
                return await checked(ctx, flaky, f"{id}: card")
            except DeclinedError:
                return [await checked(ctx, pay, f"{id}: voucher"), await follow(ctx, parts[0])]
        case "deadline":
            try:
                result = await asyncio.wait_for(follow(ctx, parts[0]), seconds)
            except TimeoutError:
                return await checked(ctx, pay, f"{id}: late")
            return [result, await checked(ctx, pay, f"{id}: in time")]
        case "finally":
            try:
                return await follow(ctx, parts[0])
            finally:
                await checked(ctx, echo, id)
        case "batch" | "graph":
            return await ctx.run_node(batch if kind == "batch" else fork, parts)
        case "asks":
            return await ctx.run_node(asks, [id, parts[0]])
        case _:
            return await ctx.run_node({"child": part, "retried": retried, "own error": errs}[kind], parts[0])
