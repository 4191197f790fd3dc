"""Each private part of Celery, kombu and billiard that `worker/celery/` relies on, and the file that does.

Run this first with a new version: a failure names what has moved.
"""

import inspect
import json
import os
import pickle
import signal
import time
from queue import Empty

import billiard
import billiard.common
import billiard.pool
import kombu
import pytest
from celery import Celery, bootsteps, signals
from celery.app import trace
from celery.concurrency import prefork
from celery.worker import state
from celery.worker.request import Request
from kombu.transport import redis as stock

from orchestrator.worker.celery import pool
from tests.support.cluster import Cluster, until


@pytest.fixture
def app():
    with Celery(set_as_current=False, broker="memory://") as made:
        yield made


@pytest.fixture
def processes():
    made = billiard.pool.Pool(1, max_memory_per_child=2**60, enable_timeouts=True)
    yield made
    made.terminate()


@pytest.fixture(scope="module")
def redis():
    with Cluster([], fsync="no") as cluster:
        yield cluster


# app.py and consumer.py


def test_no_queue_is_selected_until_one_is_named(app):
    queues = app.amqp.queues
    assert queues._consume_from is None
    queues.select_add(queues.new_missing("ours"))
    queues.select_add(queues.new_missing("theirs"))
    queues.deselect(["theirs"])
    assert "ours" in queues.consume_from and "theirs" not in queues.consume_from


def test_a_signal_swallows_an_exception_but_not_an_exit():
    def raising(sender, **_):
        raise sender

    started = signals.Signal()
    started.connect(raising)
    started.send(sender=ValueError)
    with pytest.raises(SystemExit):
        started.send(sender=SystemExit)


def test_a_constant_bounds_how_long_an_ending_process_waits():
    waiting = billiard.pool.Worker._ensure_messages_consumed
    assert "GUARANTEE_MESSAGE_CONSUMPTION_RETRY_LIMIT" in waiting.__code__.co_names


def test_the_workers_state_is_in_a_module():
    assert (state.should_stop, len(state.reserved_requests), len(state.active_requests)) == (None, 0, 0)
    assert "should_stop" in state.maybe_shutdown.__code__.co_names


# pool.py and spawning.py


def test_the_pool_is_made_after_worker_init_and_before_our_step(app):
    seen = []

    class Ours(bootsteps.StartStopStep):
        requires = ("celery.worker.components:Pool",)

        def create(self, worker):
            seen.append(worker.pool.options)

    def limit(sender, **_):
        sender.max_memory_per_child = 7

    app.steps["worker"].add(Ours)
    signals.worker_init.connect(limit)
    try:
        app.WorkController(hostname="w@test", concurrency=1)
    finally:
        signals.worker_init.disconnect(limit)
    assert (seen[0]["max_memory_per_child"], seen[0]["initargs"]) == (7, (app, "w@test"))
    assert list(inspect.signature(prefork.process_initializer).parameters) == ["app", "hostname"]


def test_a_pickled_app_keeps_its_changed_settings_and_loses_our_task(app):
    app.task(name="ours", shared=False)(_pid)
    app.conf.worker_proc_alive_timeout = 61
    copy = pickle.loads(pickle.dumps(app))
    assert copy.conf.worker_proc_alive_timeout == 61 and "ours" not in copy.tasks


def _pid():
    return os.getpid()


def _is_forked():
    return pool.is_forked()


def _prepared(spent):
    was = billiard.current_process().daemon
    pool.prepare_process(lambda: spent)
    return was, billiard.current_process().daemon, os.getpid()


def _signalled():
    before = pool.is_told_to_exit()
    try:
        billiard.common._shutdown_cleanup(signal.SIGTERM, None)
    except SystemExit:
        return before, pool.is_told_to_exit()
    finally:
        billiard.common._should_have_exited[0] = False


def test_a_pool_process_knows_that_it_is_one(processes):
    assert (pool.is_forked(), processes.apply_async(_is_forked).get(60)) == (False, True)


def test_a_pool_process_can_cease_to_be_a_daemon(processes):
    assert processes.apply_async(_prepared, [False]).get(60)[:2] == (True, False)


def test_a_process_that_reports_a_huge_size_is_replaced_after_its_task(processes):
    assert "MAXMEM_USED_FMT" in billiard.pool.Worker.workloop.__code__.co_names
    spent = processes.apply_async(_prepared, [True]).get(60)[2]
    until(lambda: processes._pool and processes._pool[0].pid != spent)


def test_the_terminate_handler_leaves_a_mark(processes):
    assert processes.apply_async(_signalled).get(60) == (False, True)


def test_a_job_holds_its_time_limits_and_its_request_holds_the_job(processes):
    job = processes.apply_async(time.sleep, [0], timeout=50, soft_timeout=40)
    assert (job._timeout, job._soft_timeout, job._on_timeout_cancel) == (50, 40, None)
    assert Request._apply_result is None
    assert "self._apply_result = maybe(ref, result)" in inspect.getsource(Request.execute_using_pool)


# task.py and flower.py


def test_a_task_runs_through_its_replaceable_tracer(app):
    task, calls = app.task(name="ours", shared=False)(_pid), []
    task.__trace__ = lambda *arguments: calls.append(arguments) or (None, None, 0, None)
    body = json.dumps([[1], {}, {}])
    trace.fast_trace_task(
        "ours", "id", {}, body, "application/json", "utf-8", _loc=[{"ours": task}, {"application/json"}, "w"]
    )
    ((id, args, kwargs, request),) = calls
    assert (id, args, kwargs, request["args"]) == ("id", [1], {}, [1])


def test_a_batch_of_events_is_published_as_one_message(app):
    seen = []
    with app.connection() as connection:
        receiver = app.events.Receiver(connection, handlers={"*": seen.append})
        receiver.queue(connection.default_channel).declare()
        with app.events.default_dispatcher("w") as events:
            batch = [{"type": "task-started", "uuid": id, "timestamp": 1.0} for id in "ab"]
            events._publish(batch, events.producer, "task.multi")
        receiver.capture(limit=1, timeout=60, wakeup=False)
    assert [event["uuid"] for event in seen] == ["a", "b"]


# transport.py and inbound.py


def test_the_redis_transport_connects_reads_and_delivers_through_three_methods(redis, monkeypatch):
    called = []

    def spy(cls, name):
        method = getattr(cls, name)
        monkeypatch.setattr(cls, name, lambda *a, **k: called.append(name) or method(*a, **k))

    spy(stock.Channel, "_connparams")
    spy(stock.Channel, "_brpop_read")
    spy(stock.Transport, "_deliver")
    options = {"ack_emulation": False, "priority_steps": [0]}
    with kombu.Connection(redis.url, transport_options=options) as connection, connection.SimpleQueue("q") as queue:
        queue.put("hello", priority=9)
        assert redis.redis.llen("q") == 1
        assert queue.get(timeout=60).payload == "hello"
        assert not redis.redis.exists("unacked")
        with pytest.raises(Empty):
            queue.get_nowait()
    assert {"_connparams", "_brpop_read", "_deliver"} == set(called)


def test_a_redis_channel_says_under_which_keys_a_queue_lies(redis):
    options = {"global_keyprefix": "team:"}
    with kombu.Connection(redis.url, transport_options=options) as connection, connection.SimpleQueue("p") as queue:
        queue.put("hello", priority=3)
        channel = connection.default_channel
        assert channel.pool.connection_kwargs["port"] == redis.port
        assert redis.redis.llen(f"{channel.global_keyprefix}p{channel.sep}3") == 1
