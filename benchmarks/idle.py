"""What idle workers cost Redis: python -m benchmarks.idle [WORKERS ...]

One real worker is elected, and sweeps. A second, with webhooks and task events on, is told that there are so many
workers, and all that it sends to Redis is recorded. That is played back once for each simulated worker, under an id
and on connections of its own.
"""

import asyncio
import contextlib
import json
import random
import resource
import sys
import time

from tests.support.cluster import COMMAND, KEYS, Cluster

SECONDS = 20


async def record(c, count):
    """The worker's id, and for each connection its subscriptions and what it sent when."""
    connections = []

    async def copy(source, sink, sent):
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while data := await source.read(1 << 20):
                sent.append((time.monotonic(), data))
                sink.write(data)

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", c.port)
        connections.append(sent := [])
        await asyncio.gather(copy(reader, far_writer, sent), copy(far_reader, writer, []))

    others = dict.fromkeys(map(str, range(max(count - 2, 1))), 1e15)
    c.redis.zadd(KEYS.leases, others)
    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        url = f"redis://127.0.0.1:{server.sockets[0].getsockname()[1]}/0"
        command = [COMMAND, "worker", "--name", "recorded", "--concurrency", "4"]
        worker = c.spawn("recorded", command, ORCHESTRATOR_REDIS_URL=url)
        await asyncio.to_thread(c.await_ready, worker)
        await asyncio.sleep(5)
        start = time.monotonic()
        await asyncio.sleep(SECONDS)
        (id,) = (id for id, about in c.redis.hgetall(KEYS.workers).items() if "recorded" in json.loads(about)["name"])
        c.kill(worker)
    c.redis.zrem(KEYS.leases, id, *others)
    c.redis.hdel(KEYS.workers, id)
    return id, [
        (b"".join(data for at, data in sent if at < start and b"SUBSCRIBE" in data),
         [(at - start, data) for at, data in sent if start <= at < start + SECONDS])
        for sent in connections
    ]  # fmt: skip


async def play(port, subscriptions, sent, began):
    transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, "127.0.0.1", port)
    with contextlib.closing(transport) as connection:
        connection.write(subscriptions)
        while sent:
            for at, data in sent:
                if (wait := began + at - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                if wait > -1:
                    connection.write(data)
            began += SECONDS
        await asyncio.Event().wait()


async def measure(c, count):
    """The share of a core, and the calls a second."""
    id, connections = await record(c, count)
    tasks = []
    for number in range(count - 1):
        own, began = b"%0*d" % (len(id), number), time.monotonic() - random.uniform(0, SECONDS)
        for subscriptions, sent in connections:
            sent = [(at, data.replace(id, own)) for at, data in sent]
            tasks.append(asyncio.create_task(play(c.port, subscriptions, sent, began)))
        await asyncio.sleep(0.005)

    await asyncio.sleep(8)
    found = await asyncio.to_thread(load, c.redis)
    assert len(c.client.workers()) == count and not any(task.done() for task in tasks)
    return found


def load(redis):
    """The share of a core that Redis takes over the next while, and the calls that it gets each second."""

    def reading():
        info = redis.info()
        return info["used_cpu_sys"] + info["used_cpu_user"], info["total_reads_processed"], time.monotonic()

    before = reading()
    time.sleep(SECONDS)
    cpu, calls, seconds = (after - first for after, first in zip(reading(), before, strict=True))
    return cpu / seconds, calls / seconds


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print("| Idle workers | Share of a core | Calls a second |\n|---|---|---|")
    for count in map(int, sys.argv[1:] or (1, 100, 500)):
        with Cluster(["benchmarks.workloads"], webhook_secret="s", task_events="1") as c:
            c.env["ORCHESTRATOR_WEBHOOK_URL"] = f"http://127.0.0.1:{c.port}"  # No run ends, so nothing is sent.
            c.worker(4)
            share, calls = asyncio.run(measure(c, count))
            print(f"| {count} | {share:.1%} | {calls:.0f} |", flush=True)


if __name__ == "__main__":
    main()
