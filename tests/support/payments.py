"""A payment service on loopback that honours idempotency keys, and fails on request or at random.

It speaks the protocol of PAYMENTS_URL at `url`, and as much of Stripe's as refunds need at `stripe_base`.
"""

import json
import random
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

DROP = "drop"  # pays, then hangs up without an answer
HOLD = "hold"  # pays, and answers only once `release` is set
BUSY = "busy"  # pays, and answers 409
FAILED = "failed"  # answers 200 with a refund that has failed, and keeps that under the key
PENDING = "pending"  # answers 200 with a refund that is pending until `finish`
KEPT_500 = "kept 500"  # answers 500, and keeps that under the key
PAID_500 = "paid 500"  # the same, but pays
_MADE = dict.fromkeys((200, DROP, HOLD, BUSY, PAID_500), "succeeded") | {FAILED: "failed", PENDING: "pending"}


class PaymentServer(ThreadingHTTPServer):
    """Use as a context manager. `script[order_id]` lists what the order's next posts get: a status, DROP, etc."""

    request_queue_size = 4096

    def __init__(self, failure_rate=0.0, seed=0, seconds=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.stripe_base = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.stripe_base}/refunds"
        self.script = defaultdict(list)
        self.lookup_script = []  # the statuses of the next lookups
        self.calls = defaultdict(list)  # order id -> the key of each post
        self.bodies = defaultdict(list)
        self.refunds = []
        self.paid = defaultdict(dict)  # order id -> {key: cents}; two entries are a double payment
        self.seconds = seconds  # from a payment to its answer
        self.failures = self.held = self.at_once = self.most_at_once = 0
        self.faults = [429, 500, 503, DROP]  # what a random failure is
        self.key_seconds = float("inf")
        self.retry_after = None  # the header of a 429
        self.release = threading.Event()
        self._keys = {}  # key -> (when it was first seen, the body, the first answer, the refund)
        self._failure_rate = failure_rate
        self._random = random.Random(seed)
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.release.set()
        self.shutdown()
        self.server_close()

    def forget_keys(self):
        self._keys.clear()

    def finish(self, order_id, status):
        """Gives the order's latest refund another status."""
        with self._lock:
            refund = [refund for refund in self.refunds if refund["metadata"]["order_id"] == order_id][-1]
            refund["status"] = status
            self.paid.pop(order_id, None)
            self._pay(refund)

    def receive(self, key, order_id, body, is_stripe):
        """Gives what to do, and the refund to answer with."""
        with self._lock:
            self.calls[order_id].append(key)
            self.bodies[order_id].append(body)
            action = 200
            if self.script[order_id]:
                action = self.script[order_id].pop(0)
            elif self._random.random() < self._failure_rate:
                action = self._random.choice(self.faults)
            self.failures += action != 200
            self.held += action == HOLD
            if action not in (*_MADE, KEPT_500):
                return action, None
            if key not in self._keys or time.monotonic() - self._keys[key][0] > self.key_seconds:
                refund = self._make(key, order_id, body, _MADE[action]) if action in _MADE else None
                first = None if action in (KEPT_500, PAID_500) else dict(refund)
                self._keys[key] = time.monotonic(), body, first, refund
            _, first_body, first, refund = self._keys[key]
            if body != first_body or first is None:
                return 400 if body != first_body else 500, None
            if not self.paid.get(order_id):  # a test has cleared `paid` to start over
                self._pay(refund)
            # Stripe repeats its first answer. The other service says how the refund stands.
            return {DROP: DROP, HOLD: HOLD, BUSY: 409}.get(action, 200), first if is_stripe else refund

    def take_time(self):
        with self._lock:
            self.at_once += 1
            self.most_at_once = max(self.most_at_once, self.at_once)
        time.sleep(self.seconds)
        with self._lock:
            self.at_once -= 1

    def _make(self, key, order_id, body, status):
        refund = {
            "id": f"re_{len(self.refunds) + 1}",
            "object": "refund",
            "amount": int(body.get("amount_cents") or body.get("amount", 0)),
            "currency": body.get("currency", self.currency_of(body)).lower(),
            "charge": body.get("charge") or body.get("payment_intent"),
            "created": int(time.time()),
            "metadata": {"order_id": order_id, "refund_key": body.get("metadata[refund_key]", key)},
            "status": status,
        }
        self.refunds.append(refund)
        self._pay(refund)
        return refund

    @staticmethod
    def currency_of(body):
        """A charge such as ch_jpy_1 is in yen."""
        parts = body.get("charge", "").split("_")
        return parts[1] if len(parts) == 3 else "usd"

    def _pay(self, refund):
        if refund["status"] == "succeeded":
            paid, key = self.paid[refund["metadata"]["order_id"]], refund["metadata"]["refund_key"]
            paid[f"{key}, again as {refund['id']}" if key in paid else key] = refund["amount"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # one packet for the headers and the body, or each answer waits for a delayed ACK

    def handle(self):
        with suppress(ConnectionError):  # callers get killed
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        text = self.rfile.read(length)
        action, is_stripe = DROP, self.path == "/v1/refunds"
        if len(text) == length:
            body = dict(parse_qsl(text.decode())) if is_stripe else json.loads(text)
            order_id = body["metadata[order_id]" if is_stripe else "order_id"]
            action, refund = self.server.receive(self.headers["Idempotency-Key"], order_id, body, is_stripe)
            self.server.take_time()
        if action == DROP:
            self.close_connection = True
            return
        if action == HOLD:
            self.server.release.wait()
        self._answer(200 if action == HOLD else action, refund)

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        charge = query.get("charge") or query.get("payment_intent")
        found = [refund for refund in reversed(self.server.refunds) if charge in (None, refund["charge"])]
        status = self.server.lookup_script.pop(0) if self.server.lookup_script else 200
        self._answer(status, {"object": "list", "url": "/v1/refunds", "has_more": False, "data": found})

    def _answer(self, status, content):
        data = json.dumps(content if status == 200 else {"error": {"message": "As scripted"}}).encode()
        self.send_response(status)
        if status == 429 and self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
