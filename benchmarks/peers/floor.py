"""Bare Celery tasks that do nothing, as many as the workload has leaves: no results, no joins, nothing on disk."""

import os

import redis
from celery import Celery

from benchmarks.peers.harness import arguments, celery_worker, redis_server, stopwatch

app = Celery("floor")
app.conf.update(worker_prefetch_multiplier=64, worker_enable_remote_control=False)


@app.task(name="nothing")
def nothing():
    pass


@app.task(name="relay")
def relay(left):
    """Sends its successor. The last one tells the client."""
    if left > 1:
        relay.delay(left - 1)
    else:
        redis.Redis.from_url(os.environ["CELERY_BROKER_URL"]).lpush("done", 1)


def work(server, at_once, in_turn):
    for _ in range(at_once):
        nothing.delay()
    relay.delay(in_turn)
    server.brpop("done")


if __name__ == "__main__":
    workload, n = arguments()
    shape = {"chain": (0, n), "fanout": (n - 1, 1), "runs": (4 * n - 1, 1), "resume": (0, 1)}[workload]
    with redis_server() as url:
        os.environ["CELERY_BROKER_URL"] = url
        server = redis.Redis.from_url(url, socket_timeout=600)
        with celery_worker(__spec__.name):
            work(server, 40, 10)
            with stopwatch():
                work(server, *shape)
