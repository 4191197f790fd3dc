"""A real Redis Cluster, and namespaces."""

import pytest
import redis

from orchestrator import Client, NotFoundError, OrchestratorError
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.keys import Keys
from tests.integration.sending import envelope, result
from tests.servers.rig import FLOWS, Flower, approve_one, asked, doctor, hosting, start_through_our_app
from tests.support.cluster import COMMAND, until
from tests.support.servers import Sharded, use

SHOP = Keys("shop")


@pytest.fixture(scope="module")
def sharded():
    with hosting(namespace="shop", task_events=True) as c:
        shards = Sharded(c)
        use(c, shards.url)
        c.flower = Flower(c)
        c.worker(2)
        yield c, shards, shards.slot(SHOP.config)


def test_flower_and_other_services_work_and_all_keys_share_a_slot(sharded):
    c, shards, slot = sharded
    approve_one(c)
    start_through_our_app(c, "{shop}.orchestrator.inbound")
    with redis.RedisCluster("127.0.0.1", shards.nodes[0].port) as theirs:
        theirs.lpush("{shop}.orchestrator.inbound", envelope([["batch", [1], "raw"], {}, {}]))
    assert result(c, "raw") == ["paid"]
    c.flower.assert_watches("{shop}.orchestrator")
    assert {shards.slot(key) for node in shards.nodes for key in node.redis.scan_iter()} == {slot}
    found = doctor(c)
    assert shards.owner(slot).address in found["connection"] and found["permissions"].startswith("ok")


@pytest.mark.parametrize("namespace", ["", "shop"])
def test_a_plain_url_to_a_node_names_the_right_one(sharded, namespace):
    _, shards, slot = sharded
    for node in shards.nodes:
        if not namespace or node is not shards.owner(slot):
            with (
                Client(f"redis://{node.address}", namespace=namespace) as client,
                pytest.raises(OrchestratorError, match=rf"redis\+cluster://{node.address}"),
            ):
                client.start("approval")


def test_the_slot_moves_there_and_back_under_a_running_batch(sharded):
    c, shards, slot = sharded
    [(waiting, question)], before = asked(c), c.hits(FLOWS)
    run = c.client.start("batch", list(range(1500)))
    first = shards.owner(slot)
    second = next(node for node in shards.nodes if node is not first)
    for source, target in [(first, second), (second, first)]:
        paid = len(c.hits(FLOWS))
        until(lambda paid=paid: len(c.hits(FLOWS)) > paid + 20)
        shards.move(slot, source, target)
        assert not source.redis.dbsize() and run.info().status == "running"
    c.client.answer(question.id, True, by="ana")
    assert (run.result(120), waiting.result(60)) == (["paid"] * 1500, "paid")
    assert list((c.hits(FLOWS) - before).values()) == [1] * 1501


def test_no_script_runs_on_half_of_a_moving_slot(sharded):
    c, shards, slot = sharded
    source = shards.owner(slot)
    target = next(node for node in shards.nodes if node is not source)
    store, refusals = c.client._deployment_.store, []

    def try_a_script():
        with pytest.raises(OrchestratorError, match="slot is moving") as refusal:
            store.call(commands.Announce(flows={"half": "{}"}, sensitive=[]))
        refusals.append(refusal)

    shards.move(slot, source, target, try_a_script)
    assert len(refusals) > 10 and not target.redis.hexists(SHOP.flows, "half")
    approve_one(c)


def test_a_shard_fails_over(sharded):
    c, shards, slot = sharded
    primary = shards.owner(slot)
    shards.add_replica(primary)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORCHESTRATOR_REPLICAS", "1")
        with Client(f"redis+cluster://{primary.address}", namespace="shop") as client:  # The one node that it knows.
            [(run, question)] = asked(c)
            client.answer(question.id, True, by="ana")
            primary.kill()
            assert run.result(120) == "paid"
            assert client.run(run.id).info().status == "completed"


def test_namespaces_on_one_server_see_nothing_of_each_other():
    with hosting() as c, Client(c.url, namespace="staging") as staging:
        c.worker(1)
        staged = staging.start("approval", run_id="one")
        approve_one(c)
        assert not staged.info().requests and not staging.workers()
        before = set(c.redis.scan_iter())
        c.spawn("staging", [COMMAND, "worker", "--concurrency", "1"], ORCHESTRATOR_NAMESPACE="staging")
        assert staged.wait(120).requests and not c.client.requests()
        with pytest.raises(NotFoundError):
            c.client.run("one")
        assert [key for key in set(c.redis.scan_iter()) - before if b"{staging}" not in key] == []
