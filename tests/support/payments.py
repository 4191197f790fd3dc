"""A payment service on loopback that honours idempotency keys, and fails on request or at random."""

import json
import random
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = "drop"  # pays, then hangs up without an answer
HOLD = "hold"  # pays, and answers only once `release` is set


class PaymentServer(ThreadingHTTPServer):
    """Use as a context manager. `script[order_id]` lists what the order's next calls get: a status, DROP or HOLD."""

    request_queue_size = 128

    def __init__(self, failure_rate=0.0, seed=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/refunds"
        self.script = defaultdict(list)
        self.calls = defaultdict(list)  # order id -> the key of each call
        self.paid = defaultdict(dict)  # order id -> {key: cents}; two keys are a double payment
        self.failures = self.held = 0
        self.retry_after = None  # the header of a 429
        self.release = threading.Event()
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

    def receive(self, key, order_id, amount_cents):
        with self._lock:
            self.calls[order_id].append(key)
            action = 200
            if self.script[order_id]:
                action = self.script[order_id].pop(0)
            elif self._random.random() < self._failure_rate:
                action = self._random.choice([429, 500, 503, DROP])
            self.failures += action != 200
            self.held += action == HOLD
            if action in (200, DROP, HOLD):
                self.paid[order_id].setdefault(key, amount_cents)
            return action


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):  # callers get killed
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        action = (
            DROP if len(body) < length else self.server.receive(self.headers["Idempotency-Key"], **json.loads(body))
        )
        if action == DROP:
            self.close_connection = True
            return
        if action == HOLD:
            self.server.release.wait()
        self.send_response(200 if action == HOLD else action)
        if action == 429 and self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass
