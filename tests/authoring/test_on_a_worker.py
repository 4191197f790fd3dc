"""One real worker with a single slot."""

import pytest

from tests.support.cluster import COMMAND, Cluster, until


@pytest.fixture(scope="module")
def cluster():
    with Cluster(["tests.authoring.worker_flows"], fsync="no", artifacts_url="memory://bucket") as cluster:
        cluster.worker(slots=1, queues="orchestrator")
        yield cluster


def test_a_message_reaches_the_command_while_its_node_runs(cluster):
    gate = cluster.folder / "gate"
    command = cluster.spawn("run", [COMMAND, "run", "live", f'"{gate}"'])
    try:
        until(lambda: "begun" in cluster.log(command), what="the message")
        assert command.poll() is None
    finally:
        gate.touch()
    assert command.wait(60) == 0


@pytest.mark.parametrize("leaf", ["sleeps", "spins", "is_deaf"])
def test_a_timeout_frees_the_slot_of_a_function_that_hangs(cluster, leaf):
    assert cluster.client.start("hung", leaf).result(60) == leaf


def test_a_sleeping_parent_holds_no_slot(cluster):
    sleeper = cluster.client.start("napping")
    until(lambda: sleeper.info().messages)
    assert cluster.client.start("quick", 1).result(60) == 1
    assert sleeper.info().status == "running"
    cluster.skip(86401)
    assert sleeper.result(60) == 1


def test_artifacts_go_to_an_fsspec_store(cluster):
    assert cluster.client.start("stored").result(60) == [2, "one", "two"]
    assert not (cluster.folder / "data" / "artifacts").exists()


def test_a_node_waits_for_a_worker_of_its_queue(cluster):
    run = cluster.client.start("queued", 1)
    cluster.client.start("quick", 1).result(60)
    assert run.info().status == "running"
    payer = cluster.worker(slots=1, queues="payments")
    assert run.result(60) == 1
    cluster.kill(payer)
