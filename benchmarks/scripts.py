"""How long one script holds Redis, on the runs that press it most: python -m benchmarks.scripts [NAME ...]

Times are from Redis's slow log, so they count any time that the machine gave to something else.
"""

import asyncio
import collections
import statistics
import sys
import time

from orchestrator import START, Context, RequestInput, Workflow, node
from orchestrator.store import scripts
from orchestrator.store.protocol import commands
from tests.support.cluster import KEYS, Cluster, until


def survey(node_input):
    yield from (RequestInput(interrupt_id=f"q{n}", message=f"{n}?", response_schema=bool) for n in range(node_input))


@node(parallel_worker=True)
def review(node_input):
    return RequestInput(message="Pay?", payload="x" * 100_000, timeout=1000, default=False)


@node(parallel_worker=True, max_parallel_workers=1000)
def item(ctx: Context, node_input):
    ctx.state[f"item {node_input}"] = node_input
    return node_input


async def naps(ctx: Context, node_input):
    waits = [asyncio.ensure_future(ctx.sleep(1000)) for _ in range(node_input)]
    await ctx.run_node(survey, 1)
    for wait in waits:
        wait.cancel()


surveying = Workflow(name="surveying", edges=[(START, survey)])
reviewing = Workflow(name="reviewing", edges=[(START, review)])
batch = Workflow(name="batch", edges=[(START, item)])
napping = Workflow(name="napping", edges=[(START, naps)])


def cancel(c, run):
    run.cancel()
    until(lambda: not c.redis.exists(KEYS.reaping), 300)


def questions(c):
    """10,000 questions on one node: ask, answer 100, cancel"""
    run, times = c.client.start("surveying", 10_000), []
    for request in run.wait(300).requests[:100]:
        began = time.perf_counter()
        c.client.answer(request, True)
        times.append(time.perf_counter() - began)
    cancel(c, run)
    return f"an answer takes {statistics.median(times) * 1000:.1f} ms"


def large(c):
    """500 requests of 100 kB: ask, cancel"""
    run = c.client.start("reviewing", list(range(500)))
    run.wait(300)
    cancel(c, run)


def lapse(c):
    """500 requests of 100 kB: ask, lapse"""
    run = c.client.start("reviewing", list(range(500)))
    run.wait(300)
    c.skip(1001)
    run.result(300)


def items(c):
    """5,000 items that each write a state key"""
    before = c.redis.info("stats")["total_net_output_bytes"]
    c.client.start("batch", list(range(5000))).result(300)
    return f"{(c.redis.info('stats')['total_net_output_bytes'] - before) / 1e6:.1f} MB are read"


def timers(c):
    """5,000 timers that their parent cancels"""
    run = c.client.start("napping", 5000)
    c.client.answer(run.wait(300).requests[0], True)
    run.result(300)


def main():
    declared = [
        name for name, cls in vars(commands).items() if isinstance(cls, type) and issubclass(cls, commands.Command)
    ]
    names = {scripts.script(name, None)[1]: name for name in declared if not getattr(commands, name).__subclasses__()}
    print("| Work | Longest scripts, ms | |\n|---|---|---|")
    with Cluster(["benchmarks.scripts"], fsync="no") as c:
        c.worker(1)
        c.redis.config_set("slowlog-log-slower-than", 2000, "slowlog-max-len", 20_000)
        for work in (questions, large, lapse, items, timers):
            if sys.argv[1:] and work.__name__ not in sys.argv[1:]:
                continue
            c.redis.slowlog_reset()
            remark, longest = work(c), collections.Counter()
            for entry in c.redis.slowlog_get(20_000):
                command, sha, *_ = [*entry["command"].decode(errors="replace").split(" "), ""]
                name = names.get(sha, command)
                longest[name] = max(longest[name], entry["duration"] / 1000)
            shown = ", ".join(f"{name} {ms:.0f}" for name, ms in longest.most_common(4))
            print(f"| {work.__doc__} | {shown} | {remark or ''} |", flush=True)


if __name__ == "__main__":
    main()
