import base64
import contextlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import standardwebhooks

from orchestrator.settings import load_settings
from orchestrator.store import hooks
from orchestrator.store.connection import Store
from orchestrator.worker.duties.pace import Pace
from orchestrator.worker.duties.webhooks import deliver_hooks
from tests.support.cluster import KEYS, Cluster, until
from tests.web.rig import FLOWS

SECRET = "a secret of the test"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + body
        expected = "v1," + base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
        self.server.seen.append((body, dict(self.headers)))
        status = self.server.status if self.headers["webhook-signature"] == expected else 401
        (self.server.accepted if status == 204 else self.server.refused).append(json.loads(body))
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.status, server.accepted, server.refused, server.seen = 204, [], [], []
        server.settings = {"webhook_url": f"http://127.0.0.1:{server.server_port}/k3y-in-url", "webhook_secret": SECRET}
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def senders(store, receiver, count):
    stop, settings = threading.Event(), load_settings(**receiver.settings)
    threads = [threading.Thread(target=deliver_hooks, args=(store, settings, stop, Pace())) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def test_events_survive_a_failing_receiver_and_a_killed_worker(receiver):
    receiver.status = 503
    with Cluster([FLOWS], fsync="no", **receiver.settings) as cluster:
        worker = cluster.worker(slots=1)
        run = cluster.client.start("ask", [{"payload": "private"}])
        (request,) = run.wait(60).requests
        until(lambda: len(receiver.refused) >= 2)
        cluster.kill(worker)
        assert "status 503" in cluster.log(worker) and "k3y-in-url" not in cluster.log(worker)
        receiver.status = 204
        cluster.skip(60)
        run.cancel()
        store = Store(cluster.url)
        with senders(store, receiver, 1):
            until(lambda: not cluster.redis.exists(KEYS.hooks))
        store.close()
    closed, opened, ended = sorted(receiver.accepted, key=lambda event: event["event"])
    assert (closed["event"], closed["request_id"], closed["status"]) == ("request.closed", request.id, "closed")
    assert opened == receiver.refused[0] and opened.pop("id") != ended.pop("id")
    common = {"run_id": run.id, "flow": "ask"}
    assert opened == common | {"event": "request.opened", "request_id": request.id, "roles": [], "at": opened["at"]}
    assert ended == common | {"event": "run.ended", "status": "cancelled", "at": ended["at"]}


def cancelled_runs(site, count):
    runs = [site.harness.start("echo", n) for n in range(count)]
    site.store.redis.hset(KEYS.config, "webhook", 1)
    for run in runs:
        run.cancel()
    return sorted(run.id for run in runs)


def test_many_senders_deliver_each_event_once_also_one_whose_sender_died(site, receiver):
    ids = cancelled_runs(site, 30)
    assert hooks.take(site.store, 30)[0]
    with senders(site.store, receiver, 3):
        until(lambda: site.store.redis.zcard(KEYS.hooks) == 1)
        site.store.redis.hincrby(KEYS.config, "skew", 31_000)
        until(lambda: not site.store.redis.exists(KEYS.hooks))
    assert sorted(event["run_id"] for event in receiver.accepted) == ids


def test_delays_grow_and_end_after_a_week(site, receiver, caplog):
    receiver.status = 500
    cancelled_runs(site, 1)
    with senders(site.store, receiver, 1):
        for days, told in ((1, "attempt is in 3600 s"), (7, "too old")):
            until(lambda: caplog.text)
            site.store.redis.hincrby(KEYS.config, "skew", round(days * 86_400_000))
            until(lambda told=told: told in caplog.text)
        until(lambda: not site.store.redis.exists(KEYS.hooks))


def test_a_whsec_secret_passes_the_standard_verifier_and_keeps_its_released_signature(site, receiver):
    receiver.settings["webhook_secret"] = secret = "whsec_" + base64.b64encode(bytes(range(200, 224))).decode()
    cancelled_runs(site, 1)
    with senders(site.store, receiver, 1):
        body, headers = until(lambda: receiver.seen)[0]
    assert standardwebhooks.Webhook(secret).verify(body, headers)["event"] == "run.ended"
    assert standardwebhooks.Webhook(secret.encode()).verify(body, headers)
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(secret).verify(body + b" ", headers)


def test_each_way_for_a_request_to_close_is_reported_once(site, receiver):
    site.harness.skip()
    site.store.redis.hset(KEYS.config, "webhook", 1)
    run, (answered, expired) = site.ask({}, {"timeout": 60})
    site.store.redis.hset(KEYS.config, "webhook", 1)
    site.harness.answer(answered, {"approve": True})
    site.harness.skip(61)
    assert run.wait().status == "failed"
    with senders(site.store, receiver, 1):
        until(lambda: not site.store.redis.exists(KEYS.hooks))
    closed = [
        (event["request_id"], event["status"]) for event in receiver.accepted if event["event"] == "request.closed"
    ]
    assert sorted(closed) == sorted([(answered.id, "answered"), (expired.id, "expired")])
