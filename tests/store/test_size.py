"""No script grows with the run that it works on. benchmarks/scripts.py has their times."""

import pytest
from pydantic import BaseModel, field_validator

from orchestrator import START, ConflictError, Context, RequestInput, RetryConfig, Workflow, node
from orchestrator.testing import Harness
from orchestrator.testing._worker import Crash
from tests.faults import rig
from tests.store.measuring import scripts, traffic
from tests.support.cluster import KEYS, Cluster, until


class Even(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def is_even(cls, number):
        if number % 2:
            raise ValueError("is odd")
        return number


def questions(count, **options):
    return (RequestInput(interrupt_id=f"q{number}", message=str(number), **options) for number in range(count))


def survey(ctx: Context, node_input):
    ctx.state["asked"] = ctx.state.get("asked", 0) + 1
    yield from questions(node_input, response_schema=Even)


@node(rerun_on_resume=True)
def until_the_first(ctx: Context, node_input):
    if not ctx.resume_inputs:
        yield from questions(node_input)
    else:
        yield RequestInput(interrupt_id="sure", message="Sure?")


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=1))
def impatient(node_input):
    yield from questions(node_input, timeout=50)


@node(parallel_worker=True)
def review(node_input):
    return RequestInput(message="Pay?", payload="x" * 100_000)


def bulk(node_input):
    return "y" * 200_000


async def glutton(ctx: Context, node_input):
    for turn in range(node_input):
        await ctx.run_node(bulk, [turn, "x" * 200_000])


surveying = Workflow(name="surveying", edges=[(START, survey)])
narrowing = Workflow(name="narrowing", edges=[(START, until_the_first)])
lapsing = Workflow(name="lapsing", edges=[(START, impatient)])
reviewing = Workflow(name="reviewing", edges=[(START, review)])
filling = Workflow(name="filling", edges=[(START, glutton)])
EVEN = {"number": 2}


@pytest.fixture
def h():
    with Harness(__name__) as harness:
        yield harness


def test_no_script_grows_with_the_questions_of_a_node(h, monkeypatch):
    with scripts(h, monkeypatch) as made:
        run = h.start(surveying, 2000)
        requests = run.wait().requests
        assert [request.message for request in requests] == [str(number) for number in range(2000)]
        h.answer(requests[7], EVEN)
        h.skip(10)
        run.cancel()
        with pytest.raises(ConflictError, match="closed"):
            h.answer(requests[-1], EVEN)
        h.skip(1)
    assert max(count for _, count in made) < 2000, max(made, key=lambda script: script[1])
    rig.assert_at_rest(h)


def test_very_many_answers_cost_a_turn_together_and_the_last_wakes_at_once(h):
    run = h.start(surveying, 300)
    requests = run.wait().requests
    h.answer(requests[0], {"number": 1})
    h.skip(3)
    assert h._deployment_.views.request(requests[0].id).reason == "number: Value error, is odd"
    with traffic(h) as moved:
        for request in requests[::2] + requests[1::2]:
            h.answer(request.id, EVEN)
            rig.drain(rig.worker(h))
    info = run.info()
    assert (info.status, len(info.output), info.state) == ("completed", 300, {"asked": 1})
    assert moved.bytes < 300 * 10_000


@pytest.mark.parametrize("commits", [1, 2, 3])
def test_a_crash_among_the_pieces_loses_no_question_and_doubles_no_write(h, commits):
    run, worker, seen = h.start(surveying, 250), rig.worker(h), []

    def crash(lease, moment):
        if lease.execution["name"] == "survey" and moment == "before":
            seen.append(lease)
            if len(seen) == commits:
                raise Crash

    worker.on_commit = crash
    info = run.wait()
    assert (len(info.requests), info.open_requests, info.state) == (250, 250, {"asked": 1})


def test_an_answer_that_comes_among_the_pieces_is_not_missed(h):
    run = h.start(narrowing, 250)
    rig.during(h, "until_the_first", lambda: h.answer(h.requests()[0], "yes"), "after")
    assert [request.message for request in run.wait().requests] == ["Sure?"]


def test_very_many_lapsed_questions_are_asked_again_by_a_retry(h):
    run = h.start(lapsing, 250)
    run.wait()
    h.skip(60)
    assert len(run.wait().requests) == 250
    h.skip(60)
    assert run.wait().status == "failed"
    h.skip(1)
    rig.assert_at_rest(h)


def test_large_requests_are_cancelled_a_few_at_a_time(h):
    run = h.start(reviewing, list(range(40)))
    assert run.wait().open_requests == 40
    run.cancel()
    assert rig.statuses(h, run, "review")["cancelled"] < 8 and not h.requests()
    h.skip(1)
    assert set(rig.statuses(h, run, "review")) == {"cancelled"}
    rig.assert_at_rest(h)


def test_a_backlog_goes_out_in_rounds_when_very_many_slots_arrive(h):
    run, redis = h.start(reviewing, list(range(1500))), h._store.redis
    rig.work_until(h, lambda: rig.statuses(h, run, "review")["queued"] > 1400)
    redis.hdel(KEYS.config, "sharing")
    redis.hset(KEYS.config, "slots orchestrator", 2000)
    rig.worker(h).take_message()
    assert 250 <= redis.llen(KEYS.outbox) < 1000


def test_one_run_stops_at_maxmemory_and_its_cancel_frees_redis():
    with Cluster([__name__], fsync="no") as c:
        c.worker(1)
        idle = c.client.start("narrowing", 1)
        idle.wait(60)

        def used():
            return c.redis.info("memory")["used_memory"]

        limit = used() + 12_000_000
        c.redis.config_set("maxmemory", limit)
        run = c.client.start("filling", 1000)
        until(lambda: c.redis.info("errorstats").get("errorstat_OOM", {}).get("count", 0) > 5, what="Redis to fill")
        assert used() < limit + 2_000_000
        idle.cancel()
        run.cancel()
        until(lambda: used() < limit - 6_000_000, what="room")
        assert "were dropped" in run.info().warnings[0] and not idle.info().warnings
        views = c.client._deployment_.views
        first = views.children(run.id, views.children(run.id)[0].id)[0]
        assert "dropped to free" in first.input and "dropped to free" in first.output
        assert c.client.start("filling", 1).wait(60).status == "completed"
