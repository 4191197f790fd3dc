"""Where stock Celery on Redis loses a message, repeats one or exits, and a Redis that is full, silent or set up ill."""

import json
import signal
import time
import uuid

import pytest

from orchestrator import Client, UnavailableError
from orchestrator.store.protocol import keys
from tests.faults import rig
from tests.faults.drill import LEASE, PATIENCE, Drill
from tests.support.cluster import KEYS, until


@pytest.mark.parametrize("error", ["MemoryError", "SystemExit", "CancelledError", "KeyboardInterrupt", "GeneratorExit"])
def test_an_unusual_exception_fails_only_its_node(one_slot, error):
    info = one_slot.client.start("throwing", error).wait(PATIENCE)
    assert (info.status, one_slot.count(f"throw {error}")) == ("failed", 1)
    assert error in info.error


def test_a_timeout_ends_a_node_that_is_deaf_to_signals_and_it_is_not_run_again(one_slot):
    info = one_slot.client.start("hanging").wait(PATIENCE)
    assert info.error.startswith("NodeTimeoutError") and one_slot.count("hang") == 1
    assert one_slot.client.start("single", 1).result(PATIENCE) == 1


def test_an_async_leaf_really_runs_in_a_forked_process(one_slot):
    assert [one_slot.client.start("looping", n).result(PATIENCE) for n in range(2)] == [1, 2]


def envelope(body=(["key", "root", 0], {}, {}), without=None, **headers):
    message = {
        "body": json.dumps(body),
        "content-type": "application/json",
        "headers": {"task": keys.EXECUTE_TASK, "id": str(uuid.uuid4())} | headers,
        "properties": {
            "delivery_tag": str(uuid.uuid4()),
            "delivery_info": {"exchange": "", "routing_key": keys.DEFAULT_QUEUE},
        },
    }
    for part in (message, message["headers"], message["properties"]):
        part.pop(without, None)
    return json.dumps(message)


RUBBISH = {
    "not JSON": "not json",
    "not an object": "[]",
    "null body": envelope(None),
    "object body": envelope({}),
    "short body": envelope([[], {}]),
    "wrong arguments": envelope([[1, [], "x"], {}, {}]),
    "scalar timelimit": envelope(timelimit=3),
    "bad eta": envelope(eta="soon"),
    "unknown task": envelope(task="no.such.task"),
} | {f"no {part}": envelope(without=part) for part in ("content-type", "id", "properties", "delivery_info", "headers")}


@pytest.fixture(scope="module")
def littered():
    with Drill() as c:
        c.worker(slots=1)
        yield c


@pytest.mark.parametrize("shape", RUBBISH)
def test_a_malformed_message_stops_neither_the_worker_nor_its_queue(littered, shape):
    c = littered
    c.redis.lpush(keys.DEFAULT_QUEUE, RUBBISH[shape])
    run = c.client.start("single", 1)
    try:
        until(lambda: run.info().status == "completed" or c.workers[-1].poll() is not None, 40, "the next run")
        assert c.workers[-1].poll() is None, c.log(c.workers[-1])[-1500:]
    except AssertionError:  # Leave the next shape a working cluster.
        c.kill(c.workers[-1])
        c.redis.delete(keys.DEFAULT_QUEUE)
        c.worker(slots=1)
        raise


def test_dropped_connections_do_not_stop_the_consuming(one_slot):
    c = one_slot
    run = c.start_batch(60)
    for reached in (5, 20, 40):
        c.await_payments(reached)
        c.redis.client_kill_filter(_type="normal", skipme=True)
    c.assert_batch_paid(run, 60)
    c.redis.client_kill_filter(_type="normal", skipme=True)
    assert c.client.start("deep", 1).result(PATIENCE) == 210


def test_a_silent_redis_blocks_no_client_for_ever_and_the_work_goes_on_afterwards(one_slot):
    c = one_slot
    run = c.start_batch(60)
    c.await_payments(5)
    c.signal(c.server, signal.SIGSTOP)
    try:
        with Client(c.url) as client, pytest.raises(UnavailableError, match="gave no reply"):
            client.start("single", 0, run_id="perhaps-sent")
    finally:
        c.signal(c.server, signal.SIGCONT)
    assert c.client.start("single", 0, run_id="perhaps-sent").result(PATIENCE) == 0
    assert run.result(PATIENCE) == list(range(1, 61))
    c.assert_paid(range(61), run)


def test_a_node_that_redis_remembers_as_running_after_a_rollback_is_run_again(one_slot):
    c = one_slot
    run = c.client.start("gated", "rollback")
    c.await_hit("gate rollback")
    saved = rig.snapshot(c.redis)
    c.open_gate("rollback")
    assert run.result(PATIENCE) == 1
    rig.roll_back(c.redis, saved)
    assert run.result(10 * LEASE) == 2


def test_a_message_that_a_frozen_worker_fetched_and_took_to_its_grave_is_sent_again():
    with Drill() as c:
        first = c.worker()
        while True:  # Its fetch lapses every second, and is not renewed while it is frozen.
            c.signal(first, signal.SIGSTOP)
            if any(client["cmd"] == "brpop" and "b" in client["flags"] for client in c.redis.client_list()):
                break
            c.signal(first, signal.SIGCONT)
            time.sleep(0.1)
        run = c.client.start("single", "4111-secret")
        c.kill(first)
        other = c.client.start("single", "4222-secret")
        messages = c.redis.lrange(keys.DEFAULT_QUEUE, 0, -1)
        assert messages and not any(b"secret" in message for message in messages), "a message carries ids only"
        c.worker()
        assert (run.result(PATIENCE), other.result(PATIENCE)) == ("4111-secret", "4222-secret")


def test_sigterm_to_the_whole_process_group_fails_no_node():
    with Drill() as c:
        first = c.worker()
        run = c.client.start("gated", "never")
        c.await_hit("gate never")
        c.signal(first, signal.SIGTERM)
        c.worker()
        assert run.result(PATIENCE) == 2


def test_a_full_redis_refuses_new_runs_and_open_ones_finish_when_there_is_room():
    with Drill() as c:
        first = c.worker()
        (waiting, request), (doomed, _) = c.pause(), c.pause()
        run = c.start_batch(200)
        c.await_payments(10)
        c.redis.config_set("maxmemory", 1)
        with pytest.raises(UnavailableError, match=r"is full.*maxmemory"):
            c.client.start("single", 1)
        c.client.answer(request.id, {"cents": 100}, by="ana")
        doomed.cancel()
        second = c.worker(ready=False)
        until(lambda: "is full" in c.log(first), PATIENCE, "the warning")
        time.sleep(LEASE + 1)
        assert (run.info().status, first.poll(), second.poll()) == ("running", None, None)
        first.terminate()
        assert first.wait(25) == 0, "a worker can be stopped while Redis is full"
        c.redis.config_set("maxmemory", 0)
        assert (run.result(PATIENCE), waiting.result(PATIENCE)) == (list(range(1, 201)), 100)
        c.assert_paid([*range(1, 201), 100], run, waiting)


def test_a_worker_warns_of_a_redis_that_evicts_or_keeps_nothing_and_stops_at_a_newer_format(one_slot):
    assert "evicts" not in (log := one_slot.log(one_slot.workers[0])) and "append-only" not in log
    with Drill() as c:
        c.redis.config_set("appendonly", "no", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
        running = c.worker()
        until(lambda: "noeviction" in c.log(running) and "appendonly yes" in c.log(running), PATIENCE, "the warnings")
        c.redis.hset(KEYS.config, "format", keys.FORMAT + 1)
        for worker in (running, c.worker(ready=False)):
            assert worker.wait(PATIENCE) != 0
            assert f"holds format {keys.FORMAT + 1}" in c.log(worker) and "Traceback" not in c.log(worker)
