"""DBOS on a private PostgreSQL. Steps run in the workflow's own process, which is its fastest form."""

import asyncio
import multiprocessing
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

from dbos import DBOS

from benchmarks.peers.harness import ANSWER, arguments, expected, free_port, stopwatch

QUEUE = "bench"
POLL = 0.01  # Queues and results are polled once a second by default.


@DBOS.step()
async def inc(x):
    return x + 1


@DBOS.step()
async def slow_call(x):
    await asyncio.sleep(1)
    return x + 1


@DBOS.workflow()
async def calls(n):
    return await asyncio.gather(*map(slow_call, range(n)))


@DBOS.workflow()
async def chain(n):
    x = 0
    for _ in range(n):
        x = await inc(x)
    return x


@DBOS.workflow()
async def fanout(n):
    return await asyncio.gather(*map(inc, range(n)))


@DBOS.workflow()
async def lookups(i):
    return await inc(sum(await asyncio.gather(*map(inc, range(i, i + 3)))))


@DBOS.workflow()
async def approval(n):
    total = sum(await asyncio.gather(*map(inc, range(n))))
    await DBOS.set_event_async("waiting", True)
    return await inc(total + await DBOS.recv_async(timeout_seconds=3600))


@contextmanager
def postgres():
    programs = subprocess.check_output(["pg_config", "--bindir"], text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        user = "postgres" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def pg(program, *options):
            command = [os.path.join(programs, program), "-D", folder, *options]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        pg("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        port = free_port()
        pg("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}/bench"
        finally:
            pg("pg_ctl", "stop", "-m", "immediate")


def launch(url, executor):
    place = {"name": "bench", "system_database_url": url, "executor_id": executor, "application_version": "1"}
    DBOS(config=place | {"enable_otlp": False, "log_level": "ERROR"})
    DBOS.launch()


async def runs(n):
    return await asyncio.gather(*map(lookups, range(n)))


def park(url, n, pipe):
    launch(url, "old")

    async def wait_to_be_killed():
        handle = await DBOS.start_workflow_async(approval, n)
        assert await DBOS.get_event_async(handle.workflow_id, "waiting", timeout_seconds=600)
        await asyncio.sleep(0.2)
        pipe.send(handle.workflow_id)
        await asyncio.sleep(60)

    asyncio.run(wait_to_be_killed())


def orphan(url, n):
    """Leave a waiting workflow whose executor is dead, and give its id."""
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    child = spawn.Process(target=park, args=(url, n, theirs))
    child.start()
    theirs.close()
    try:
        return ours.recv()
    finally:
        child.kill()
        child.join()


async def answer(workflow_id):
    await DBOS.send_async(workflow_id, ANSWER)
    # Adopted through our own queue, because the recovery queue of DBOS polls once a second.
    handle = await DBOS.resume_workflow_async(workflow_id, queue_name=QUEUE)
    return await handle.get_result(polling_interval_sec=POLL)


async def measure(workload, n, waiting):
    if waiting:
        await DBOS.register_queue_async(QUEUE, polling_interval_sec=POLL)
        await (await DBOS.enqueue_workflow_async(QUEUE, lookups, 0)).get_result()
    await runs(10)
    job = answer(waiting) if waiting else {"chain": chain, "fanout": fanout, "calls": calls, "runs": runs}[workload](n)
    with stopwatch():
        result = await job
    assert result == expected(workload, n)


if __name__ == "__main__":
    workload, n = arguments()
    with postgres() as url:
        waiting = orphan(url, n) if workload == "resume" else None
        launch(url, "new")
        try:  # asyncio.run would shut down the thread pool of DBOS.
            asyncio.new_event_loop().run_until_complete(measure(workload, n, waiting))
        finally:
            DBOS.destroy()
