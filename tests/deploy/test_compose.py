"""docker-compose.yml: what it promises, and its services at work."""

import re
import shutil
from collections import Counter

import httpx
import pytest
import redis

from flows.refunds import sample
from tests.deploy.stack import COMPOSE_FILE, services, stack
from tests.refunds.shops import Shop
from tests.support.cluster import ROOT, until
from tests.support.payments import HOLD, PaymentServer

PASSWORDS = {"REDIS_PASSWORD": "r3d1s", "POSTGRES_PASSWORD": "p0stgres", "FLOWER_PASSWORD": "fl0wer"}


def test_every_service_is_watched_restarted_and_private():
    assert {name for name, service in services().items() if "profiles" not in service} == {
        "redis",
        "postgres",
        "worker",
        "api",
        "flower",
    }
    for service in services().values():
        assert service["restart"] == "unless-stopped"
        assert service["healthcheck"]["test"] and service["stop_grace_period"]
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


def test_workers_can_be_scaled():
    worker = services()["worker"]
    assert not worker.keys() & {"container_name", "hostname", "ports"}
    assert "--name" not in worker["command"]


def test_no_secret_has_a_default():
    assert set(re.findall(r"\$\{(\w*PASSWORD)(..)", COMPOSE_FILE.read_text())) == {(name, ":?") for name in PASSWORDS}
    assert {f"{name}=" for name in PASSWORDS} <= set((ROOT / ".env.example").read_text().splitlines())


def test_the_image_is_not_root_and_its_sources_reach_the_build():
    dockerfile = (ROOT / services()["worker"]["build"]["dockerfile"]).read_text()
    assert int(re.findall(r"^USER (\d+)$", dockerfile, re.MULTILINE)[-1]) > 0
    copied = {source for line in re.findall(r"^COPY (.*) \S+$", dockerfile, re.MULTILINE) for source in line.split()}
    assert copied == set(re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in copied)


@pytest.mark.skipif(not all(map(shutil.which, ("redis-server", "redis-cli"))), reason="Redis is not on PATH")
def test_the_services_run_a_batch_while_a_worker_is_added_and_one_removed(tmp_path):
    with (
        PaymentServer() as payments,
        stack(
            tmp_path,
            **PASSWORDS,
            SHOP_SAMPLE_ORDERS="true",
            PAYMENTS_URL=payments.url,
            PAYMENTS_TIMEOUT_SECONDS="200",
            WORKER_CONCURRENCY="2",
            ORCHESTRATOR_IN_FLIGHT="1",
        ) as compose,
    ):
        assert not compose.healthy("redis")
        compose.await_healthy("redis", compose.start("redis"))
        compose.await_healthy("postgres")
        assert not compose.healthy("worker")
        processes = {name: compose.start(name) for name in ("worker", "api", "flower")}
        token = compose.run("api", "orchestrator", "token", "create", "ana", "--role", "operate").stdout.strip()
        for name, process in processes.items():
            compose.await_healthy(name, process)
        check_redis(compose)
        client = compose.client()
        [first] = client.workers()
        api = httpx.Client(base_url=f"http://127.0.0.1:{compose.ports['8000']}/api")
        assert api.get("/runs").status_code == 401
        api.headers["Authorization"] = f"Bearer {token}"

        # Payments that hang fill both slots of each worker in turn, so the batch is under way at each change.
        ids = [sample.order_id(number) for number in range(1, 401)]
        payments.script.update({sample.order_id(number): [HOLD] for number in (41, 42, 201, 202)})
        started = api.post("/runs", json={"flow": "refund_batch", "input": ids})
        assert started.status_code == 201
        run = client.run(started.json()["id"])
        until(lambda: payments.held == 2)
        compose.start("worker")
        until(lambda: payments.held == 4, 120)
        [second] = [worker for worker in client.workers() if worker.name != first.name]
        processes["worker"].terminate()
        assert run.info().status == "running"
        payments.release.set()
        assert compose.stop("worker", processes["worker"]) == 0

        requests = run.wait(120).requests
        assert api.post(f"/requests/{requests[0].id}/answer", json={"value": {"approve": True}}).status_code == 403
        token = compose.run("api", "orchestrator", "token", "create", "cy", "--role", "operate").stdout.strip()
        api.headers["Authorization"] = f"Bearer {token}"
        for request in requests:
            if request.roles == ["manager"]:
                client.answer(request.id, {"approve": True}, by="ben")
            else:
                assert api.post(f"/requests/{request.id}/answer", json={"value": {"approve": True}}).status_code == 200
        items = run.result(120)["items"]
        assert [item["order_id"] for item in items] == ids
        assert Counter(item["outcome"] for item in items) == {"refunded": 366, "denied": 28, "already_refunded": 6}
        paid = {
            i["order_id"]: {f"refund-{i['order_id']}": i["amount_cents"]} for i in items if i["outcome"] == "refunded"
        }
        url = compose.environment("worker")["SHOP_DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
        assert {id: row for id, row in Shop(url).ledger().items() if "sample" not in row} == payments.paid == paid
        assert {len(calls) for calls in payments.calls.values()} == {1}
        assert [worker.name for worker in client.workers()] == [second.name]
        check_flower(compose, {first.name, second.name})
        api.close()


def check_redis(compose):
    with redis.Redis("127.0.0.1", compose.ports["6379"]) as stranger, pytest.raises(redis.AuthenticationError):
        stranger.ping()
    with redis.Redis.from_url(compose.environment("worker")["ORCHESTRATOR_REDIS_URL"]) as connection:
        wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
        assert connection.config_get(*wanted) == wanted


def check_flower(compose, workers):
    with httpx.Client(base_url=f"http://127.0.0.1:{compose.ports['5555']}", timeout=30) as flower:
        assert [flower.get(path).status_code for path in ("/", "/api/tasks")] == [401, 401]
        flower.auth = ("flower", PASSWORDS["FLOWER_PASSWORD"])
        assert flower.post("/api/task/revoke/none").status_code == 403

        def seen():
            return {task["worker"] for task in flower.get("/api/tasks?taskname=process_order").json().values()}

        until(lambda: seen() >= workers, what="the batch's nodes in Flower")
