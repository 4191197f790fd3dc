"""Print what waiting for a replica costs, and what ten shards would carry: python -m benchmarks.replicas [REPEATS]"""

import contextlib
import statistics
import sys

import psutil

from benchmarks.ours import AS_IN_COMPOSE, measure
from tests.support.cluster import Cluster, free_port
from tests.support.servers import Server, eventually, use

WORKLOADS = {"chain": 200, "fanout": 1000, "runs": 300}
ITEMS, SHARDS = 10_000, 10
DURABLE = ("appendonly yes", "appendfsync always")
ROWS = {
    "No replica": (False, 0),
    "A replica that nobody waits for": (True, 0),
    "`ORCHESTRATOR_REPLICAS=1`": (True, 1),
}


@contextlib.contextmanager
def deployed(has_replica, replicas, shard=False):
    """A shard is a Cluster of one primary, which does for a namespace all that one of ten would."""

    def server():
        return Server(cluster, *DURABLE, *(["cluster-enabled yes", f"cluster-port {free_port()}"] if shard else []))

    with Cluster(["benchmarks.workloads"], replicas=replicas, namespace="shop", **AS_IN_COMPOSE) as cluster:
        cluster.kill(cluster.server)
        primary = server()
        if shard:
            replica, ask = server(), primary.redis.execute_command
            ask("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
            ask("CLUSTER", "MEET", "127.0.0.1", replica.port, replica.redis.config_get("cluster-port")["cluster-port"])
            id = ask("CLUSTER", "MYID")
            eventually(lambda: replica.redis.execute_command("CLUSTER", "REPLICATE", id), "the nodes to meet")
            eventually(lambda: "state:ok" in ask("CLUSTER", "INFO"), "the Cluster")
        elif has_replica:
            server().redis.replicaof("127.0.0.1", primary.port)
        eventually(lambda: primary.replicas() == has_replica, "the replica")
        use(cluster, f"redis{'+cluster' * shard}://{primary.address}")
        cluster.worker()
        measure(cluster, "runs", 10)
        yield cluster, primary


def cpu_ms_a_step(cluster, primary, workload, n, steps):
    process = psutil.Process(primary.process.pid)
    before = sum(process.cpu_times()[:2])
    measure(cluster, workload, n)
    return (sum(process.cpu_times()[:2]) - before) * 1000 / steps


def main(repeats):
    times = {row: {workload: [] for workload in WORKLOADS} for row in ROWS}
    for _ in range(repeats):  # In rounds, so that a slow minute of the machine falls on every row alike.
        for row, options in ROWS.items():
            with deployed(*options) as (cluster, _):
                for workload, n in WORKLOADS.items():
                    times[row][workload].append(measure(cluster, workload, n))
    base = {workload: statistics.median(found) for workload, found in times["No replica"].items()}
    print("| Seconds (and times the first row) |", " | ".join(f"{name} {n}" for name, n in WORKLOADS.items()), "|")
    print("|---" * (len(WORKLOADS) + 1) + "|")
    for row, found in times.items():
        medians = {workload: statistics.median(found[workload]) for workload in WORKLOADS}
        print(f"| {row} |", " | ".join(f"{s:.3g} ({s / base[workload]:.2f})" for workload, s in medians.items()), "|")

    print(f"\n| With `ORCHESTRATOR_REPLICAS=1` | The primary's CPU for a step | Steps a second on {SHARDS} shards |")
    print("|---|---|---|")
    with deployed(True, 1, shard=True) as (cluster, primary):
        for workload, n, steps in [("items", ITEMS, ITEMS), ("runs", 1000, 4000)]:
            ms = cpu_ms_a_step(cluster, primary, workload, n, steps)
            print(f"| `{workload} {n}` | {ms:.2f} ms | {SHARDS * 1000 / ms:,.0f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
