"""With many runs waiting for signals: what an idle worker costs, and how fast a signal wakes its run.

python -m benchmarks.signals [RUNS ...]
"""

import random
import statistics
import sys
import time

import psutil

from orchestrator import START, Context, Workflow
from tests.support.cluster import KEYS, Cluster, until

_IDLE_SECONDS = 20
_SIGNALS = 100


async def wait(ctx: Context, node_input):
    return await ctx.wait_for_signal("parcel", node_input, timeout=14 * 86400)


waiting = Workflow(name="waiting", edges=[(START, wait)])


def _seconds(process, children):
    members = [psutil.Process(process.pid), *(psutil.Process(process.pid).children(True) if children else ())]
    return sum(sum(member.cpu_times()[:2]) for member in members)


def measure(runs):
    with Cluster(["benchmarks.signals"], fsync="everysec", in_flight=100) as c:
        worker = c.worker()
        for number in range(runs):
            c.client.start("waiting", str(number), f"run-{number}")
        until(lambda: c.redis.zcard(f"{KEYS.runs}waiting:") == runs, 60 + runs / 20, "every run to wait")
        time.sleep(3)
        before = _seconds(worker, True), _seconds(c.server, False)
        time.sleep(_IDLE_SECONDS)
        worker_share = (_seconds(worker, True) - before[0]) / _IDLE_SECONDS
        redis_share = (_seconds(c.server, False) - before[1]) / _IDLE_SECONDS
        megabytes = c.redis.info("memory")["used_memory"] / 1e6
        times = []
        for number in random.Random(0).sample(range(runs), min(runs, _SIGNALS)):
            run, began = c.client.run(f"run-{number}"), time.perf_counter()
            c.client.signal("parcel", number, key=str(number))
            assert run.result(60) == number
            times.append((time.perf_counter() - began) * 1000)
    print(
        f"{runs:,} waiting: idle worker {worker_share:.2%} of a core, Redis {redis_share:.2%} and {megabytes:,.0f} MB; "
        f"signal to result {statistics.median(times):.1f} ms (median), "
        f"{statistics.quantiles(times, n=20)[-1]:.1f} ms (95%)",
        flush=True,
    )


if __name__ == "__main__":
    for count in sys.argv[1:] or (100, 100_000):
        measure(int(count))
