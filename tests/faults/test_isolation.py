"""One run does no harm to another."""

import sys

import pytest

from tests.faults import isolation_flows
from tests.support.cluster import Cluster, until

FLOWS = isolation_flows.__name__
CELERY = [sys.executable, "-m", "celery", "-A"]


@pytest.fixture(scope="module")
def c():
    with Cluster([FLOWS], fsync="no", lease_seconds=2, max_process_memory=280_000_000) as cluster:
        cluster.worker(1)
        yield cluster


def test_context_variables_and_decimal_precision_stay_in_their_run(c):
    assert [c.client.start("tenant", name).result(60) for name in ("acme", "globex")] == [["nobody", 28]] * 2


def test_a_lock_at_the_top_of_a_module_blocks_no_worker(c):
    assert [run.result(60) for run in [c.client.start("locked", n) for n in range(3)]] == [1, 1, 1]


def test_a_leaf_can_start_processes(c):
    assert c.client.start("forking", -7).result(60) == 7


def test_a_process_that_has_grown_too_large_is_replaced(c):
    leaker = c.client.start("leaking").result(60)
    process, leaked = c.client.start("identity").result(60)
    assert process != leaker and not leaked


def test_a_parent_that_blocks_keeps_to_its_timeout(c):
    assert "NodeTimeoutError" in c.client.start("blocking_briefly", "timed").wait(60).error


@pytest.mark.parametrize("flow, name", [("blocking", "parent"), ("hanging", "leaf"), ("hanging", "deaf")])
def test_a_cancelled_node_that_blocks_gives_up_its_process(c, flow, name):
    run = c.client.start(flow, name)
    until(lambda: c.hits(FLOWS)[f"{flow} {name}"])
    run.cancel()
    assert c.client.start("napping", "next").result(90) == "next"
    assert c.hits(FLOWS)[f"{flow} {name}"] == 1


def test_a_parent_that_blocks_does_not_hold_up_sigterm():
    with Cluster([FLOWS], fsync="no") as c:
        worker = c.worker(1)
        run = c.client.start("blocking", "stopped")
        until(lambda: c.hits(FLOWS)["blocking stopped"])
        worker.terminate()
        assert worker.wait(60) == 0 and run.info().status == "running"


def test_only_the_leaf_that_kills_its_whole_worker_fails():
    with Cluster([FLOWS], fsync="no", lease_seconds=1) as c:
        guilty, *innocent = [c.client.start("killing", "worker"), *(c.client.start("napping", n) for n in range(3))]

        def ended():
            if not c.workers or c.workers[-1].poll() is not None:
                c.worker(4, ready=False)
            return all(run.info().status != "running" for run in [guilty, *innocent])

        until(ended, 200)
        assert [run.result(1) for run in innocent] == [0, 1, 2]
        assert "lost its worker 5 times" in guilty.info().error


def test_a_pool_that_cannot_keep_the_promises_is_refused():
    with Cluster([FLOWS], fsync="no") as c:
        worker = c.spawn("green", [*CELERY, "workers", "worker", "--pool", "gevent"])
        assert worker.wait(60) == 1 and "Use --pool prefork" in c.log(worker)


def test_a_host_apps_time_limit_does_not_end_a_node():
    with Cluster([FLOWS], fsync="no") as c:
        limits = ["--time-limit", "1.5", "--soft-time-limit", "1", "--concurrency", "1", "--hostname", "team@test"]
        c.await_ready(c.spawn("team", [*CELERY, "tests.integration.team_app", "worker", *limits], TEAM_BROKER=c.url))
        assert c.client.start("outlasting").result(60) == "done" and c.hits(FLOWS)["outlast"] == 1
