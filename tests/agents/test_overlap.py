"""Model calls in flight side by side, in one pool process."""

import threading

import pytest

from tests.agents.modelserver import ModelServer, hangs, point_at, says
from tests.support.cluster import Cluster, until


@pytest.fixture(scope="module")
def server():
    with ModelServer(keep_alive=True) as server:
        yield server


@pytest.fixture(scope="module")
def cluster(server):
    with Cluster(["tests.agents.overlap_flows"], fsync="no", in_flight=100) as cluster:
        point_at(cluster, server.url, OPENAI_API_KEY="not-a-real-key")
        cluster.worker(slots=1, queues="orchestrator")
        cluster.imported_at_first = cluster.client.start("loaded").result(60)
        yield cluster


def test_a_worker_starts_with_the_libraries_of_the_models_that_it_serves(cluster):
    assert cluster.imported_at_first == ["pydantic_ai", "openai"]


def test_calls_overlap_and_each_gets_its_own_reply(cluster, server):
    gate, words = threading.Event(), [f"word {number}" for number in range(40)]

    def echo(request):
        answer = says(request.content("user")[0])
        answer.gate = gate
        return answer

    server.script(*[echo] * len(words))
    run = cluster.client.start("many", words)
    try:
        until(lambda: len(server.seen) == len(words))
    finally:
        gate.set()
    assert run.result(60) == words


def test_a_connection_serves_the_next_execution_but_not_after_a_cancel(cluster, server):
    server.script(says("a"), says("b"), stall := hangs(), says("c"))
    assert [cluster.client.start("one", "x").result(60) for _ in range(2)] == ["a", "b"]
    cancelled = cluster.client.start("one", "x")
    until(lambda: len(server.seen) == 3)
    cancelled.cancel()
    assert cluster.client.start("one", "x").result(60) == "c"
    stall.gate.set()
    first, second, third, fourth = (request.port for request in server.seen)
    assert len({first, second, third}) < 3 and fourth != third
