"""What every peer's script needs."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time

ANSWER = 42


def expected(workload, n):
    return {
        "chain": n,
        "fanout": list(range(1, n + 1)),
        "calls": list(range(1, n + 1)),
        "runs": [3 * i + 7 for i in range(n)],
        "resume": n * (n + 1) // 2 + ANSWER + 1,
    }[workload]


@contextlib.contextmanager
def stopwatch():
    began = time.perf_counter()
    yield
    print(time.perf_counter() - began, flush=True)


def arguments():
    return sys.argv[1], int(sys.argv[2])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def process(*command, **options):
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    try:
        yield child
    finally:
        child.terminate()
        try:
            child.wait(10)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


@contextlib.contextmanager
def redis_server(*options):
    port = free_port()
    where = ["--bind", "127.0.0.1", "--port", port, "--save", ""]
    with tempfile.TemporaryDirectory() as folder, process("redis-server", *where, "--dir", folder, *options):
        time.sleep(0.5)
        yield f"redis://127.0.0.1:{port}/0"


def celery_worker(module):
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=ERROR"]
    return process(sys.executable, "-W", "ignore", "-m", "celery", "-A", module, "worker", "--concurrency=2", *quiet)
