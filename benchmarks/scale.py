"""Print how time and memory grow: python -m benchmarks.scale [PART ...]"""

import statistics
import sys
import time

import psutil

from benchmarks.ours import measure, seconds, warm_cluster
from tests.support.cluster import Cluster, until


def processes(worker):
    main = psutil.Process(worker.pid)
    return [main, *main.children()]


def cpu_seconds(*found):
    return sum(process.cpu_times().user + process.cpu_times().system for process in found)


def peak_megabytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1000


def growth():
    for workload, n in [("chain", 200), ("fanout", 1000)]:
        rounds = [(seconds(workload, n), seconds(workload, 10 * n)) for _ in range(5)]
        small, large = map(statistics.median, zip(*rounds, strict=True))
        print(f"{workload}: {small:.2f} s at {n:,}, {large:.2f} s at {10 * n:,}: {large / small:.1f} times")


def items():
    n = 100_000
    small = statistics.median(seconds("items", n // 10) for _ in range(3))
    with warm_cluster() as cluster:
        cluster.redis.config_resetstat()
        cluster.redis.config_set("slowlog-log-slower-than", 5000)
        cluster.redis.config_set("slowlog-max-len", 100_000)
        server = psutil.Process(cluster.server.pid)
        before, busy = cluster.redis.info("memory")["used_memory"], cpu_seconds(server)
        large = measure(cluster, "items", n)
        step = (cpu_seconds(server) - busy) / n
        peak = cluster.redis.info("memory")["used_memory_peak"]
        slowest = max((entry["duration"] for entry in cluster.redis.slowlog_get(100_000)), default=0)
        script = cluster.redis.info("commandstats")["cmdstat_evalsha"]["usec"] / n
        print(f"items: {small:.1f} s at {n // 10:,}, {large:.1f} s at {n:,}: {large / small:.1f} times")
        print(f"Redis at its peak: {(peak - before) / n:.0f} bytes an item; slowest command {slowest / 1000:.0f} ms")
        print(f"Redis CPU: {step * 1000:.2f} ms a step, {script / 1000:.2f} ms of it in scripts")
        print(f"largest worker process: {max(map(peak_megabytes, processes(cluster.workers[0]))):.0f} MB")


def waiting():
    n = 10_000
    with warm_cluster() as cluster:
        before = statistics.median(measure(cluster, "chain", 200) for _ in range(5))
        last = [cluster.client.start("question") for _ in range(n)][-1]
        last.wait(600)
        until(lambda: len(cluster.client.requests()) == n)
        worker = processes(cluster.workers[0])
        busy = cpu_seconds(*worker)
        time.sleep(20)
        idle = (cpu_seconds(*worker) - busy) / 20
        after = statistics.median(measure(cluster, "chain", 200) for _ in range(5))
    print(f"{n:,} waiting runs: an idle worker takes {idle:.1%} of a core")
    print(f"chain 200: {before:.2f} s without them, {after:.2f} s with them")


def behind():
    """The worst of 20 tries, the first of them while the batch is still being laid out."""
    small, answered = [], []
    with warm_cluster() as cluster:
        client = cluster.client
        waiting = [client.start("resume", 1) for _ in range(20)]
        requests = [run.wait(60).requests[0] for run in waiting]
        batch = client.start("items", list(range(50_000)))
        for run, request in zip(waiting, requests, strict=True):
            small.append(measure(cluster, "runs", 1))
            began = time.perf_counter()
            client.answer(request.id, 1)
            run.result(60)
            answered.append(time.perf_counter() - began)
            time.sleep(0.5)
        assert batch.info().status == "running"
    print(f"behind 50,000 items: a small run {max(small):.2f} s, the work after an answer {max(answered):.2f} s")


def workers():
    rates = {}
    for count in (1, 4):
        with Cluster(["benchmarks.workloads"]) as cluster:
            for _ in range(count):
                cluster.worker()
            measure(cluster, "slow_items", 20)
            rates[count] = 400 * count / measure(cluster, "slow_items", 400 * count)
    print(f"nodes of 50 ms: {rates[1]:.0f}/s on one worker, {rates[4]:.0f}/s on four: {rates[4] / rates[1]:.2f} times")


def commands():
    def once(cluster, arguments):
        began = time.perf_counter()
        cluster.cli(*arguments).check_returncode()
        return time.perf_counter() - began

    with warm_cluster() as cluster:
        run = cluster.client.start("question")
        (request,) = run.wait(60).requests
        lines = [["--help"], ["list"], ["requests"], ["show", run.id], ["start", "chain", 1], ["answer", request.id, 1]]
        for arguments in lines:
            print(f"orchestrator {arguments[0]}: {statistics.median(once(cluster, arguments) for _ in range(5)):.2f} s")


PARTS = {part.__name__: part for part in (growth, items, waiting, behind, workers, commands)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"There is no part {min(unknown)}. The parts are: {', '.join(PARTS)}.")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
