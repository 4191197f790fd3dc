"""The main job with a private RabbitMQ as the broker."""

import contextlib
import shutil
from pathlib import Path

import kombu
import pytest

from tests.integration.sending import INBOUND, parked_entries, result, sender, started
from tests.support.cluster import Cluster, free_port, until

# The script on Debian's PATH would switch to the system's user and its folders.
SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")

pytestmark = pytest.mark.skipif(not SERVER.exists(), reason="needs Debian's rabbitmq-server")


def start_rabbitmq(c):
    """All its ports are on loopback, and all its files in the cluster's folder."""
    port, mapper, home = free_port(), free_port(), c.folder / "rabbitmq"
    home.mkdir()
    (home / "plugins").write_text("[].")
    c.spawn("epmd", [shutil.which("epmd"), "-port", str(mapper), "-address", "127.0.0.1"])
    server = c.spawn(
        "rabbitmq",
        [SERVER],
        HOME=str(home),
        ERL_EPMD_PORT=str(mapper),
        ERL_EPMD_ADDRESS="127.0.0.1",
        RABBITMQ_NODENAME="test@localhost",
        RABBITMQ_NODE_IP_ADDRESS="127.0.0.1",
        RABBITMQ_NODE_PORT=str(port),
        RABBITMQ_DIST_PORT=str(free_port()),
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="-kernel inet_dist_use_interface {127,0,0,1} +sbwt none",
        RABBITMQ_CONF_ENV_FILE=str(home / "none"),
        RABBITMQ_CONFIG_FILE=str(home / "none"),
        RABBITMQ_ENABLED_PLUGINS_FILE=str(home / "plugins"),
        RABBITMQ_MNESIA_BASE=str(home),
        RABBITMQ_LOG_BASE=str(home),
    )
    url = f"amqp://guest:guest@127.0.0.1:{port}//"

    def answers():
        assert server.poll() is None, c.log(server)
        with contextlib.suppress(OSError), kombu.Connection(url) as connection:
            return connection.connect()

    until(answers, 180, "RabbitMQ")
    return url


def test_the_main_job():
    with Cluster(["flows"], fsync="no") as c:
        c.env["ORCHESTRATOR_BROKER_URL"] = url = start_rabbitmq(c)
        orders = [f"ORD-{n:05}" for n in range(1, 201)]
        # This sender declares the queue first, and with arguments of its own.
        with sender(url, task_queue_max_priority=5, broker_transport_options={"confirm_publish": True}) as send:
            for _ in range(2):
                send("refund_batch", orders, "batch", compression="gzip")
            send("refund_btach", orders)
            with send.app.producer_or_acquire() as producer:
                producer.publish(b"\xff", routing_key=INBOUND, content_type="application/json")
                producer.publish("x", routing_key=INBOUND, headers={"compression": "application/x-gzip"})
            worker = c.worker()
            requests = started(c, "batch").wait(120).requests
            assert len(requests) == 5
            for n, request in enumerate(requests):
                c.client.answer(request.id, {"approve": True}, by=f"reviewer{n}")
            output = result(c, "batch")
            assert [item["order_id"] for item in output["items"]] == orders
            assert output["totals"]["refunded"] > 100 and "failed" not in output["totals"]
            until(lambda: len(parked_entries(c)) == 3)
            assert any("Did you mean refund_batch" in entry.reason for entry in parked_entries(c))

            # A start that a worker holds when it dies is delivered again.
            c.redis.config_set("maxmemory", 1)
            send("refund", "ORD-00201", "held")
            until(lambda: "Start messages wait" in c.log(worker))
            c.kill(worker)
            c.redis.config_set("maxmemory", 0)
            c.worker()
            assert result(c, "held")["order_id"] == "ORD-00201"
