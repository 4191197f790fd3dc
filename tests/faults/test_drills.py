"""Break a real cluster, and see that nothing is lost or paid twice."""

import datetime as dt
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from orchestrator import ConflictError, InvalidAnswerError, NotFoundError
from tests.faults.drill import LEASE, PATIENCE, Drill
from tests.support.cluster import until


def test_one_slot_runs_a_deep_and_wide_flow(one_slot):
    assert one_slot.client.start("deep", 30).result(PATIENCE) == 210


def test_a_long_backlog_is_not_mistaken_for_loss(one_slot):
    c = one_slot
    blocker = c.client.start("haunted", "backlog")
    c.await_hit("gate backlog")
    runs = [c.client.start("single", n) for n in range(40)]
    time.sleep(2.5 * LEASE)
    sends = [c.executions(run)[0].get("sends", 0) for run in runs]
    c.open_gate("backlog")
    assert max(sends[2:]) == 1, "only a message that the worker has fetched ahead may look lost"
    assert [run.result(PATIENCE) for run in runs] == list(range(40))
    c.assert_paid(range(40), *runs)
    blocker.cancel()


def test_a_node_that_kills_its_process_fails_and_others_go_on(one_slot):
    info = one_slot.client.start("poison").wait(PATIENCE)
    assert (info.status, one_slot.count("crash")) == ("failed", 5)
    assert "lost its worker" in info.error
    assert one_slot.client.start("single", 7).result(PATIENCE) == 7


def test_cancel(one_slot):
    c = one_slot
    run, request = c.pause()
    run.cancel()
    assert (run.wait(PATIENCE).status, c.client.requests(run.id)) == ("cancelled", [])
    with pytest.raises(ConflictError):
        c.client.answer(request.id, {"cents": 5}, by="ana")
    run = c.start_batch(500)
    c.await_payments(5)
    run.cancel()
    before = len(c.payments())
    assert c.client.start("deep", 1).result(PATIENCE) == 210
    assert run.info().status == "cancelled"
    assert len(c.payments()) <= before + 1, "work began after the cancel"


def test_a_retry_repeats_only_what_failed(one_slot):
    run = one_slot.client.start("partial", [0, 1, 2, 3])
    assert run.wait(PATIENCE).error == "ConnectionError: gateway down"
    one_slot.open_gate("mended")
    run.retry()
    assert run.result(PATIENCE) == [0, 1, 2, 3]
    assert [one_slot.count(f"fragile {n}") for n in range(4)] == [1, 1, 1, 2]


def test_starting_twice_starts_once(one_slot):
    client = one_slot.client
    with ThreadPoolExecutor(8) as pool:
        started = list(pool.map(lambda _: client.start("single", 7, run_id="order-7"), range(8)))
    assert [run.result(PATIENCE) for run in started] == [7] * 8
    with pytest.raises(ConflictError):
        client.start("single", 8, run_id="order-7")
    with pytest.raises(NotFoundError, match="single"):
        client.start("singel", 8)
    one_slot.assert_paid([7], started[0])


def test_killed_workers():
    with Drill() as c:
        live = c.start_workers(2)
        run = c.start_batch(600)
        for kill in range(4):
            c.await_payments(50 + 100 * kill)
            c.kill(live.pop(0))
            live.append(c.worker(ready=False))
        c.assert_batch_paid(run, 600)


def test_by_default_a_killed_workers_node_is_queued_again_within_15_seconds():
    with Drill(lease_seconds=None) as c:
        first = c.worker()
        run = c.client.start("busy", 600)
        c.await_hit("hog")
        c.worker()
        c.kill(first)
        killed = dt.datetime.now(dt.UTC)
        assert run.result(PATIENCE) == 2
        assert c.losses(run)[0].at - killed < dt.timedelta(seconds=15)


def test_a_node_that_hogs_its_interpreter_keeps_its_lease():
    with Drill() as c:
        c.start_workers(2, slots=1)
        assert c.client.start("busy", 2 * LEASE + 1).result(PATIENCE) == 1
        assert c.count("hog") == 1


def test_a_frozen_worker_that_wakes_records_nothing():
    with Drill() as c:
        first = c.worker(slots=1)
        run = c.client.start("haunted", "thaw")
        c.await_hit("gate thaw")
        c.signal(first, signal.SIGSTOP)
        second = c.worker(slots=1)
        (request,) = run.wait(PATIENCE).requests
        c.kill(second)
        c.open_gate("thaw")
        c.signal(first, signal.SIGCONT)
        c.await_hit("past thaw", 2)
        # Its one slot is the only one left, so it has tried its late write before the run can end.
        c.client.answer(request.id, {"cents": 5}, by="ana")
        assert run.result(PATIENCE) == 2
        assert (run.info().state, run.info().messages) == ({"attempt": 2}, ["attempt 2"])
        c.assert_paid([2], run)


def test_workers_and_a_waiting_client_ride_out_restarts_of_redis():
    with Drill() as c, ThreadPoolExecutor(1) as pool:
        workers = c.start_workers(2)
        run = c.start_batch(400)
        waiting = pool.submit(run.result, PATIENCE)
        for reached, away in ((50, LEASE + 1), (200, 0)):
            c.await_payments(reached)
            c.kill(c.server)
            time.sleep(away)
            c.start_redis()
        assert len(waiting.result()) == 400
        c.assert_batch_paid(run, 400)
        assert [worker.poll() for worker in workers] == [None, None]


def test_a_restart_of_redis_during_recovery_strands_no_run():
    with Drill() as c:
        first = c.worker(slots=4)
        runs = [c.client.start("gated", f"run-{n}") for n in range(20)]
        until(lambda: sum(c.count(f"gate run-{n}") for n in range(20)) == 4, PATIENCE)
        c.kill(first)
        for n in range(20):
            c.open_gate(f"run-{n}")
        c.worker()
        c.kill(c.server)
        c.start_redis()
        assert sorted(run.result(PATIENCE) for run in runs) == [1] * 16 + [2] * 4


def test_a_broker_that_loses_everything():
    c = Drill()
    c.env["ORCHESTRATOR_BROKER_URL"] = url = c.url.removesuffix("0") + "1"
    with c, redis.Redis.from_url(url) as broker:
        c.worker()
        run = c.start_batch(200)
        for reached in (10, 100):
            c.await_payments(reached)
            broker.flushdb()
        c.assert_batch_paid(run, 200)


def test_sigterm_finishes_running_nodes_and_hands_back_the_rest():
    # No lease ends within the test, so only what was handed back can run elsewhere.
    with Drill(lease_seconds=10 * PATIENCE) as c:
        first = c.worker()
        held = c.client.start("haunted", "stop")
        c.await_hit("gate stop")
        run = c.start_batch(200)
        c.await_payments(20)
        first.terminate()
        until(lambda: not c.client.workers(), PATIENCE, "the worker to stop being ready")
        assert first.poll() is None
        c.open_gate("stop")
        # Stock Celery takes more than 30 s here.
        assert first.wait(25) == 0
        c.worker()
        c.assert_batch_paid(run, 200)
        assert held.wait(PATIENCE).state == {"attempt": 1}


def test_a_sleep_outlives_its_worker_and_does_not_start_over():
    with Drill() as c:
        first = c.worker()
        run = c.client.start("sleeper", 3600)
        until(lambda: any(x["status"] == "sleeping" for x in c.executions(run)), PATIENCE, "the timer")
        c.kill(first)
        c.skip(3000)
        c.worker()
        assert c.client.start("deep", 1).result(PATIENCE) == 210
        c.assert_paid(["before"], run)
        c.skip(600)
        assert run.result(PATIENCE) == "after"
        c.assert_paid(["before", "after"], run)


def test_answers_need_no_worker_and_one_of_sixteen_wins():
    with Drill() as c:
        first = c.worker()
        run, request = c.pause()
        unsorted, unsorted_request = c.pause("unsorted")
        c.kill(first)
        for bad in ({"cents": 999999}, {"cents": "many"}, {}, None):
            with pytest.raises(InvalidAnswerError):
                c.client.answer(request.id, bad, by="ana")

        def wins(cents):
            try:
                c.client.answer(request.id, {"cents": cents}, by=f"person{cents}")
            except ConflictError:
                return False
            return True

        with ThreadPoolExecutor(16) as pool:
            (winner,) = [n + 1 for n, won in enumerate(pool.map(wins, range(1, 17))) if won]
        assert wins(winner)
        c.worker()
        assert run.result(PATIENCE) == winner
        # A parent that looped over a set of text replays in the new process too.
        c.client.answer(unsorted_request.id, {"cents": 1})
        c.assert_paid([winner, *unsorted.result(PATIENCE)], run, unsorted)


def test_changed_code_is_foreseen_by_check_sticks_the_run_and_is_rolled_back():
    with Drill() as c:
        worker = c.worker()
        run, request = c.pause()
        c.kill(worker)
        worker = c.worker(ready=False, EDITED="1")
        checked = c.cli("check", EDITED="1")
        assert checked.returncode == 1 and run.id in checked.stdout, checked
        assert run.info().status == "waiting"
        c.client.answer(request.id, {"cents": 5}, by="ana")
        info = run.wait(PATIENCE)
        assert info.status == "stuck" and "add_one(1)" in info.error and "add_one(2)" in info.error, info
        assert not c.payments()
        c.kill(worker)
        c.worker()
        run.retry()
        assert run.result(PATIENCE) == 5
        c.assert_paid([5], run)
