"""Temporal's development server on a synced SQLite file, and one worker process."""

import asyncio
import os
import signal
import sys
import tempfile
import uuid
from contextlib import contextmanager
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.peers.harness import ANSWER, arguments, expected, free_port, process, stopwatch

QUEUE = "bench"
WINDOW = 1000  # The server refuses more than 2,000 pending activities per workflow.
PRAGMAS = ["journal_mode=WAL", "synchronous=FULL"]
DYNAMIC_CONFIG = [
    "frontend.enableServerVersionCheck=false",
    "system.enableActivityEagerExecution=true",
    # The default, 20 polls/s per shard, throttles the one-shard dev server.
    "history.transferProcessorMaxPollRPS=1000",
]


@activity.defn
async def inc(x: int) -> int:
    return x + 1


@activity.defn
async def slow_call(x: int) -> int:
    await asyncio.sleep(1)
    return x + 1


async def step(x, kind=inc):
    return await workflow.execute_activity(kind, x, start_to_close_timeout=timedelta(minutes=2))


async def parallel(xs, kind=inc):
    results = []
    for i in range(0, len(xs), WINDOW):
        results += await asyncio.gather(*(step(x, kind) for x in xs[i : i + WINDOW]))
    return results


@workflow.defn
class Chain:
    @workflow.run
    async def run(self, n: int) -> int:
        x = 0
        for _ in range(n):
            x = await step(x)
        return x


@workflow.defn
class Fanout:
    @workflow.run
    async def run(self, n: int) -> list[int]:
        return await parallel(range(n))


@workflow.defn
class Calls:
    @workflow.run
    async def run(self, n: int) -> list[int]:
        return await parallel(range(n), slow_call)


@workflow.defn
class Lookups:
    @workflow.run
    async def run(self, i: int) -> int:
        return await step(sum(await parallel(range(i, i + 3))))


@workflow.defn
class Approval:
    waiting = False
    reply = None

    @workflow.run
    async def run(self, n: int) -> int:
        total = sum(await parallel(range(n)))
        self.waiting = True
        await workflow.wait_condition(lambda: self.reply is not None)
        return await step(total + self.reply)

    @workflow.signal
    def answer(self, reply: int) -> None:
        self.reply = reply

    @workflow.query
    def is_waiting(self) -> bool:
        return self.waiting


async def work(address):
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    client = await Client.connect(address)
    workflows = [Chain, Fanout, Calls, Lookups, Approval]
    activities = {"activities": [inc, slow_call], "max_concurrent_activities": 1000}
    async with Worker(client, task_queue=QUEUE, workflows=workflows, **activities):
        await stop.wait()


@contextmanager
def server():
    port = free_port()
    with tempfile.TemporaryDirectory() as tmp, process(
        "temporal", "server", "start-dev", "--headless",
        "--ip", "127.0.0.1", "--port", port, "--http-port", free_port(),
        "--metrics-port", free_port(), "--db-filename", f"{tmp}/temporal.db",
        "--log-level", "never", "--disable-config-file", "--disable-config-env",
        *(f"--sqlite-pragma={pragma}" for pragma in PRAGMAS),
        *(f"--dynamic-config-value={value}" for value in DYNAMIC_CONFIG),
        env={**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "1"},
    ):  # fmt: skip
        yield f"127.0.0.1:{port}"


async def connect(address):
    for _ in range(150):
        try:
            return await Client.connect(address)
        except RuntimeError:
            await asyncio.sleep(0.2)
    raise TimeoutError("the Temporal server did not start")


async def measure(address, workload, n):
    client = await connect(address)

    async def start(flow, arg):
        return await client.start_workflow(flow.run, arg, id=uuid.uuid4().hex, task_queue=QUEUE)

    async def run(flow, arg):
        return await (await start(flow, arg)).result()

    async def runs(count):
        return await asyncio.gather(*(run(Lookups, i) for i in range(count)))

    async def answer(handle):
        await handle.signal(Approval.answer, ANSWER)
        return await handle.result()

    async def timed(job):
        with stopwatch():
            result = await job
        assert result == expected(workload, n)

    worker = (sys.executable, "-m", "benchmarks.peers.temporal", "worker", address)
    with process(*worker):
        await runs(10)
        if workload != "resume":
            flows = {"chain": Chain, "fanout": Fanout, "calls": Calls}
            return await timed(runs(n) if workload == "runs" else run(flows[workload], n))
        handle = await start(Approval, n)
        async with asyncio.timeout(600):
            while not await handle.query(Approval.is_waiting):
                await asyncio.sleep(0.5)
    with process(*worker):  # A booted worker that has never seen this workflow.
        await runs(10)
        await timed(answer(handle))


if __name__ == "__main__":
    if sys.argv[1] == "worker":
        asyncio.run(work(sys.argv[2]))
    else:
        with server() as address:
            asyncio.run(measure(address, *arguments()))
