"""Expiry, and the version of the stored format."""

import asyncio

import pytest

from orchestrator import START, Context, NotFoundError, OrchestratorError, RequestInput, Workflow, node
from orchestrator.store.protocol import keys
from orchestrator.testing import Harness
from tests.faults import rig
from tests.support.cluster import KEYS

KEPT = 1000


def ask():
    return RequestInput(message="Pay?", roles=["finance"], separate="pair", timeout=10 * KEPT)


@node(parallel_worker=True, max_parallel_workers=2, queue="side")
def item(node_input):
    return 1 / node_input


async def everything(ctx: Context, node_input):
    ctx.state.update({"plain": 1, "temp:scratch": 2})
    await ctx.save_artifact("report", b"bytes")
    await asyncio.gather(ctx.run_node(item, node_input), ctx.run_node(ask), ctx.sleep(5))


def count(ctx: Context, node_input):
    ctx.state[node_input] = ctx.state.get(node_input, 0) + 1
    return ctx.state[node_input]


busy = Workflow(name="busy", edges=[(START, everything)])
counter = Workflow(name="counter", edges=[(START, count)])


@pytest.fixture
def h(tmp_path):
    with Harness(__name__, retention_seconds=KEPT, data_dir=tmp_path) as harness:
        yield harness


@pytest.mark.parametrize("session", [None, "session"])
@pytest.mark.parametrize("ending", ["completed", "failed", "cancelled"])
def test_a_finished_run_expires_and_leaves_no_key_or_file(h, tmp_path, ending, session):
    h.will_answer("yes", times=None)
    run = h.start(busy, [1, 1, 1, ending != "failed", *[1] * 30], session_id=session, user_id="ana")
    if ending == "cancelled":
        rig.work_until(h, lambda: h.calls(item))
        run.cancel()
    assert run.wait().status == ending
    h.skip(KEPT / 2)
    assert run.info().status == ending and any((tmp_path / "artifacts").iterdir())
    h.skip(KEPT)
    assert rig.left_by_runs(h) == []
    assert not any((tmp_path / "artifacts").iterdir())
    with pytest.raises(NotFoundError, match="expired"):
        run.info()
    assert h._deployment_.views.audit(run.id).items


def test_open_runs_never_expire_and_a_retry_stops_the_clock(h):
    waiting, retried = h.start(busy, [1]), h.start(busy, [0])
    assert retried.wait().status == "failed"
    h.replace(item, 1)
    retried.retry()
    h.skip(5 * KEPT)
    assert (waiting.info().status, retried.info().status) == ("waiting", "waiting")


def test_a_session_lasts_as_long_as_its_last_run(h):
    for expected in (1, 2, 3):
        assert h.start(counter, "n", session_id="s").result() == expected
        h.skip(0.7 * KEPT)
    h.skip(KEPT)
    assert h.start(counter, "n", session_id="s").result() == 1


@pytest.mark.parametrize("key", ["user:n", "app:n"])
def test_the_state_of_users_and_flows_outlasts_their_runs(h, key):
    h.start(counter, key, user_id="ana").result()
    h.skip(2 * KEPT)
    assert h.start(counter, key, user_id="ana").result() == 2


def test_an_expired_id_starts_a_new_run_that_no_old_answer_or_memory_reaches(h):
    first = h.start(busy, [1], run_id="same")
    (old,) = first.wait().requests
    first.cancel()
    h.skip(2 * KEPT)
    second = h.start(busy, [2], run_id="same")
    (new,) = second.wait().requests
    with pytest.raises(NotFoundError):
        h.answer(old.id, "yes")
    h.answer(new.id, "yes", by="ana")
    assert (second.wait().status, h.calls(item)) == ("completed", [1, 2])


def test_a_newer_format_is_refused_by_clients_and_workers_and_left_as_it_is(h):
    run = h.start(busy, [1])
    (request,) = run.wait().requests
    h._store.redis.hset(KEYS.config, "format", keys.FORMAT + 1)
    before = rig.snapshot(h._store.redis)
    worker = rig.worker(h)
    for action in (lambda: h.start(busy), lambda: h.answer(request.id, 1), run.cancel, worker.beat, worker.sweep):
        with pytest.raises(OrchestratorError, match=rf"format {keys.FORMAT + 1}.*Upgrade"):
            action()
    assert rig.snapshot(h._store.redis) == before
