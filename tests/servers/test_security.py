"""Certificates are verified, and the documented permissions are enough."""

import contextlib
import re
import socket
import ssl
import subprocess
import threading
from importlib import resources

import pytest

from orchestrator import Client, Settings, UnavailableError
from orchestrator.metrics import exposition
from orchestrator.store import access, permissions
from orchestrator.store.connection import Store
from orchestrator.worker.celery.app import create_app
from orchestrator.worker.shared import Shared
from tests.servers.rig import Flower, approve_one, asked, doctor, hosting, start_through_our_app
from tests.support.cluster import ROOT, free_port, until
from tests.support.servers import Server, use


def documented_rules():
    (block,) = re.findall(
        r"^ACL SETUSER orchestrator on >PASSWORD (.*?)```", (ROOT / "docs/redis.md").read_text(), re.S | re.M
    )
    return block.split()


def test_a_deployment_runs_with_exactly_the_documented_permissions():
    with hosting(namespace="shop", task_events=True, retention_seconds=3600) as c:
        url = f"redis://least:pw@127.0.0.1:{c.port}/0"
        assert documented_rules() == permissions.needed(Store(url, "shop"))
        c.redis.execute_command("ACL", "SETUSER", "least", "on", ">pw", *documented_rules())
        use(c, url)
        flower, worker, store = Flower(c), c.worker(1), c.client._deployment_.store
        approve_one(c)
        asked(c)[0][0].cancel()
        assert c.client.start("keeping", user_id="ana").result(60) == "kept"
        start_through_our_app(c, "{shop}.orchestrator.inbound")
        flower.assert_watches("{shop}.orchestrator")
        access.create_token(store, "ana", ["view"])
        assert b"orchestrator_workers 1" in exposition(store)[0] and b"redis_used_bytes" not in exposition(store)[0]
        found = doctor(c)
        assert found["permissions"].startswith("ok") and found["persistence"].startswith("unknown")
        c.redis.hincrby(store.keys.config, "skew", 3_700_000)
        until(lambda: not c.redis.exists(store.keys.ended), what="the sweep to expire the runs")
        worker.terminate()
        assert worker.wait(60) == 0
        assert {entry["object"] for entry in c.redis.acl_log(128)} == {"info"}

        lua = "".join(file.read_text() for file in (resources.files("orchestrator.store") / "lua").rglob("*.lua"))
        for command in set(re.findall(r"call\('([A-Z]+)'", lua)):
            (about,) = c.redis.execute_command("COMMAND", "INFO", command).values()
            words = [command, store.keys.config, *"111111"][: abs(about["arity"])]
            assert "to run the" not in str(c.redis.execute_command("ACL", "DRYRUN", "least", *words)), command

        c.redis.execute_command("ACL", "SETUSER", "least", "-xadd", "-wait", "resetchannels")
        assert re.search(r"problem: .* lacks &.*pidbox .* \+@stream \+wait\.", doctor(c)["permissions"])
        c.redis.execute_command("ACL", "SETUSER", "least", "resetkeys")
        assert "ACL SETUSER least ~*{shop}*" in doctor(c)["permissions"]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """For 127.0.0.1, and not for localhost."""
    folder = tmp_path_factory.mktemp("tls")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test -keyout key"
    names = ["-out", "cert", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names], cwd=folder, check=True, capture_output=True)
    return folder / "cert", folder / "key"


def tls_server(c, certificate, *config, **options):
    port, (cert, key) = free_port(), certificate
    files = [f"tls-cert-file {cert}", f"tls-key-file {key}", f"tls-ca-cert-file {cert}"]
    server = Server(c, f"tls-port {port}", *files, "tls-auth-clients no", *config, **options)
    server.tls_port = port
    return server


def connect_to_broker(url):
    with create_app(Shared(Settings(broker_url=url))).connection_for_write() as connection:
        connection.connect()


def test_the_store_and_the_broker_verify_certificates(certificate):
    with hosting() as c:
        port, trusted = tls_server(c, certificate).tls_port, f"?ssl_ca_certs={certificate[0]}"
        for url in (f"rediss://127.0.0.1:{port}", f"rediss://localhost:{port}{trusted}"):
            with Client(url) as client, pytest.raises(UnavailableError, match="is not trusted"):
                client.workers()
            for broker in (url, f"{url};{url}"):
                with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
                    connect_to_broker(broker)
        connect_to_broker(f"rediss://127.0.0.1:{port}?ssl_cert_reqs=none")

        node = tls_server(
            c,
            certificate,
            "cluster-enabled yes",
            f"cluster-port {free_port()}",
            "tls-cluster yes",
            "cluster-announce-ip 127.0.0.1",
        )
        node.redis.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        with Client(f"rediss+cluster://127.0.0.1:{node.tls_port}{trusted}", namespace="shop") as client:
            assert client.start("approval").info().status == "running"

        watch = ["tls-replication yes", f"sentinel monitor main 127.0.0.1 {port} 1"]
        sentinel = tls_server(c, certificate, *watch, sentinel=True, password="own")
        url = f"rediss+sentinel://127.0.0.1:{sentinel.tls_port}/main{trusted}"
        with Client(url) as client, pytest.raises(UnavailableError, match="sentinel_password"):
            client.workers()
        use(c, f"{url}&sentinel_password=own")
        c.worker(1)
        approve_one(c)


def test_an_amqps_broker_verifies_the_certificate(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)

    def shake_hands():
        with contextlib.suppress(OSError):
            while caller := listener.accept()[0]:
                with contextlib.suppress(OSError):
                    context.wrap_socket(caller, server_side=True).close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=shake_hands, daemon=True).start()
        with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
            connect_to_broker(f"amqps://127.0.0.1:{listener.getsockname()[1]}//")
