"""What idle workers cost Redis: python -m benchmarks.idle [WORKERS ...]

Each simulated worker is a real supervisor with all its threads, webhooks included. One more thread makes the calls of
Celery's idle consumer: its poll of the queue, its heartbeat event and its check of the connection.
"""

import itertools
import json
import logging
import random
import resource
import sys
import threading
import time
import types

import redis

from orchestrator.settings import Settings
from orchestrator.store.protocol import keys
from orchestrator.worker.celery.app import create_app
from orchestrator.worker.celery.consumer import Consumer
from orchestrator.worker.duties.supervisor import Supervisor
from orchestrator.worker.shared import Shared
from tests.support.cluster import Cluster

SECONDS = 20
EVENT = json.dumps({"body": "x" * 700})


def consume(url):
    client = redis.Redis.from_url(url)
    for second in itertools.count():
        client.brpop([keys.DEFAULT_QUEUE], 1)
        if second % 2 == 0:
            client.publish("/0.celeryev/worker.heartbeat", EVENT)
        if second % 5 == 0:
            client.ping()


def start_worker(app, settings, name):
    shared = Shared(settings)
    shared.open(name)
    celery = types.SimpleNamespace(controller=types.SimpleNamespace(concurrency=4))
    supervisor = Supervisor(shared, Consumer(app, shared, celery))
    supervisor.start()
    supervisor.consuming()
    threading.Thread(target=consume, args=(settings.redis_url,), daemon=True).start()


def load(client):
    """The share of a core, and the calls a second."""

    def reading():
        info = client.info()
        return info["used_cpu_sys"] + info["used_cpu_user"], info["total_reads_processed"], time.monotonic()

    before = reading()
    time.sleep(SECONDS)
    cpu, calls, seconds = (after - first for after, first in zip(reading(), before, strict=True))
    return cpu / seconds, calls / seconds


def main():
    sys.setswitchinterval(0.1)  # Threads that wait for the interpreter wake this often.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Cluster([]) as c:
        settings = Settings(
            redis_url=c.url, flows="benchmarks.workloads", webhook_url=f"http://127.0.0.1:{c.port}", webhook_secret="s"
        )
        app, started = create_app(Shared(settings)), 0
        print("| Idle workers | Share of a core | Calls a second |\n|---|---|---|")
        for count in sorted(map(int, sys.argv[1:] or (1, 100, 500))):
            for number in range(started, count):
                start_worker(app, settings, f"idle-{number}")
                time.sleep(random.uniform(0, 0.02))
            started = count
            time.sleep(5)
            share, calls = load(c.redis)
            assert len(c.client.workers()) == count
            print(f"| {count} | {share:.1%} | {calls:.0f} |", flush=True)
        logging.disable()  # Thousands of threads are about to miss Redis.
        threading.excepthook = lambda _: None


if __name__ == "__main__":
    main()
