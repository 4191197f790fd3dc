"""Time one workload on orchestrator, set as in Compose: a Redis that syncs every write, and two pool processes."""

import contextlib
import time

from benchmarks.peers.harness import ANSWER, expected
from tests.support.cluster import Cluster

PATIENCE = 1200
AS_IN_COMPOSE = {"task_events": True, "in_flight": 500}


@contextlib.contextmanager
def warm_cluster(*flows, **options):
    with Cluster(["benchmarks.workloads", *flows], **AS_IN_COMPOSE | options) as cluster:
        cluster.worker()
        measure(cluster, "runs", 10)
        yield cluster


def measure(cluster, workload, n):
    client = cluster.client
    if workload == "resume":
        run = client.start("resume", n)
        (request,) = run.wait(PATIENCE).requests
        cluster.kill(cluster.workers[-1])
        cluster.worker()  # It has never seen this run.
        measure(cluster, "runs", 10)
    began = time.perf_counter()
    if workload == "resume":
        client.answer(request.id, ANSWER)
        result = run.result(PATIENCE)
    elif workload == "runs":
        result = [run.result(PATIENCE) for run in [client.start("runs", i) for i in range(n)]]
    else:
        result = client.start(workload, list(range(n)) if workload.endswith("items") else n).result(PATIENCE)
    seconds = time.perf_counter() - began
    assert result == expected("fanout" if workload.endswith("items") else workload, n)
    return seconds


def seconds(workload, n, **options):
    with warm_cluster(**options) as cluster:
        return measure(cluster, workload, n)
