"""What was acknowledged outlives the primary."""

import pytest

from orchestrator import Client, OrchestratorError, UnavailableError
from orchestrator.archive import tables
from orchestrator.archive.database import Archive
from orchestrator.store import access, parked
from orchestrator.store.connection import Store
from tests.integration.sending import result, sender
from tests.servers.rig import FLOWS, Flower, approve_one, asked, doctor, hosting
from tests.support.cluster import KEYS, until
from tests.support.servers import PRIMARY_NAME, Replicated, eventually, use


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("orchestrator.store.replicas.WAIT_SECONDS", 0.1)
    monkeypatch.setattr("orchestrator.store.repeats.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("orchestrator.client.deployment.PATIENCE_SECONDS", 0)


def test_nothing_is_acknowledged_or_paid_that_a_replica_lacks(request):
    with hosting(replicas=1) as c, Replicated(c, replicas=1) as servers:
        primary, replica = servers.servers
        use(c, f"redis://{primary.address}")  # This client was not told of the replicas.
        c.env["ORCHESTRATOR_ARCHIVE_URL"] = f"sqlite:///{c.folder}/archive.db"
        worker, store = c.worker(1), c.client._deployment_.store

        def archived(action):
            with Archive(c.env["ORCHESTRATOR_ARCHIVE_URL"], None).reading() as session:
                return session and session.rows(tables.audit.select().filter_by(action=action))

        (approved, question), (cancelled, _) = asked(c, 2)
        token = access.create_token(store, "ana", ["view"])
        until(lambda: len(archived("start") or ()) == 2)
        request.getfixturevalue("impatient")
        primary.link.cut = {replica.link.port}
        for change in (
            lambda: c.client.answer(question.id, True, by="ana"),
            lambda: c.client.answer(question.id, True, by="ana"),  # A repeat changes nothing, and must wait too.
            cancelled.cancel,
            lambda: c.client.start("batch", [1], run_id="unconfirmed"),
            lambda: access.create_token(store, "ben", ["view"]),
            lambda: access.revoke(store, access.token_id(token)),
            lambda: parked.park(store, b"rubbish", "It is no start.", None, None),
        ):
            with pytest.raises(UnavailableError, match="Only 0 of the 1 replicas"):
                change()
        until(lambda: any(one["cmd"] == "wait" and "b" in one["flags"] for one in primary.redis.client_list()))
        until(lambda: "Only 0 of the 1 replicas" in c.log(worker))
        assert not c.hits(FLOWS) and not archived("cancel")
        assert "problem: Replicas in step: 0 of 1" in doctor(c, ORCHESTRATOR_REPLICAS="")["replicas"]
        primary.link.mend()
        assert (approved.result(60), c.client.run("unconfirmed").result(60)) == ("paid", ["paid"])
        assert list(c.hits(FLOWS).values()) == [1, 1]
        until(lambda: archived("cancel"))

        # The value is that of the live workers. One that sees replicas and has none says what that risks.
        careless = c.worker(1, ORCHESTRATOR_REPLICAS="")
        assert "ORCHESTRATOR_REPLICAS: 1 on w000" in doctor(c)["workers"]
        assert primary.redis.hget(KEYS.config, "replicas") == "1"
        worker.terminate()
        until(lambda: not primary.redis.hexists(KEYS.config, "replicas"))
        c.kill(careless)
        careless = c.worker(1, ORCHESTRATOR_REPLICAS="")
        until(lambda: "A failover can forget a start" in c.log(careless))

        with pytest.raises(UnavailableError, match="is a replica"):
            Client(f"redis://{replica.address}").start("approval")
        primary.redis.config_set("min-replicas-to-write", 2)
        with pytest.raises(UnavailableError, match="min-replicas-to-write"):
            c.client.start("approval")


def test_everybody_leaves_a_primary_that_does_not_know_it_was_replaced():
    with (
        hosting(replicas=1, task_events=True) as c,
        Replicated(c, replicas=2, sentinels=3, password="s3cret") as servers,
    ):
        use(c, servers.url + "/2")
        flower, worker, old = Flower(c), c.worker(1), servers.primary()
        waiting = asked(c, 6)
        for _, question in waiting[:2]:
            c.client.answer(question.id, True, by="ana")
        waiting[2][0].cancel()
        idle = Store(servers.url)  # Its own database asks for no replicas, so only the sentinels can move it.
        idle.redis.ping()
        eventually(lambda: len({one.redis.info()["master_repl_offset"] for one in servers.servers}) == 1, "a lull")

        servers.isolate(old)
        for _, question in waiting[3:]:
            until(lambda id=question.id: confirmed(lambda: c.client.answer(id, True, by="ben")), 120)
        assert [run.result(120) for run, _ in waiting[:2] + waiting[3:]] == ["paid"] * 5
        assert waiting[2][0].info().status == "cancelled" and len(c.hits(FLOWS)) == 5
        new = servers.await_successor(old)
        eventually(lambda: idle.redis.info()["tcp_port"] == new.port, "the idle client")
        assert old.redis.role()[0] == "master"

        servers.sentinels[0].kill()
        approve_one(c)
        stock = ";".join(f"sentinel://:s3cret@{one.address}/2" for one in servers.sentinels[1:])
        with sender(stock, broker_transport_options={"master_name": PRIMARY_NAME}) as send:
            assert result(c, send("batch", [1])) == ["paid"]
        flower.assert_watches("orchestrator")
        said = doctor(c)["replicas"]
        assert f"sentinel at {servers.sentinels[0].address} cannot be asked" in said
        assert "s3cret" not in c.log(worker) + c.log(flower.process) + said

        sentinel = servers.sentinels[1].address
        for url, words in [(f"redis://{sentinel}", "is a sentinel"), (f"redis+sentinel://{sentinel}/x", "named 'x'")]:
            with Client(url) as client, pytest.raises(OrchestratorError, match=words):
                client.workers()


def confirmed(change):
    try:
        change()
    except UnavailableError:
        return False
    return True
