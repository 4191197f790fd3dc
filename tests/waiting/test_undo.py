"""What was done is undone, latest first and once, and nothing builds on it afterwards."""

import asyncio
import contextlib
import json
import subprocess

import pytest
from pydantic import BaseModel

from orchestrator import START, ConflictError, Context, Limit, RequestInput, RetryConfig, Undo, Workflow, node
from orchestrator.store import queries
from orchestrator.testing._worker import Crash
from orchestrator.values.digest import dumps
from tests.faults import rig
from tests.support.cluster import KEYS
from tests.support.release import release_bin

story, broken, keys = [], set(), {}


@pytest.fixture(autouse=True)
def _clean():
    story.clear(), broken.clear(), keys.clear()


def take_back(ctx: Context, node_input: Undo):
    assert keys.get(node_input.input) in (None, node_input.idempotency_key)
    assert keys.setdefault(f"-{node_input.input}", ctx.idempotency_key) == ctx.idempotency_key
    assert node_input.output == (node_input.input.upper() if node_input.finished else None)
    if node_input.input in broken:
        raise ConnectionError("the warehouse is down")
    story.append(f"-{node_input.input}{'' if node_input.finished else '?'}")


@node(undo=take_back)
def act(ctx: Context, node_input):
    keys[node_input] = ctx.idempotency_key
    story.append(node_input)
    if node_input == "bad":
        raise ConnectionError("the carrier is down")
    return node_input.upper()


def plain(node_input):
    if "plain" in broken:
        raise KeyError("plain")


def ask(node_input):
    return RequestInput(message="Go on?")


confirmed = node(act, name="confirmed", require_confirmation=True)


async def in_turn(ctx: Context, node_input):
    """A list is a parent below. One that begins with "try" has its error caught, and with "all" runs side by side."""
    for step in node_input:
        match step:
            case ["try", *steps]:
                with contextlib.suppress(ConnectionError):
                    await ctx.run_node(in_turn, steps)
            case ["all", *branches]:
                await asyncio.gather(*(ctx.run_node(in_turn, branch) for branch in branches))
            case ["again", *steps]:
                await ctx.run_node(node(in_turn, retry_config=RetryConfig(max_attempts=3)), steps)
            case [*steps]:
                await ctx.run_node(in_turn, steps)
            case _:
                await ctx.run_node({"ask": ask, "plain": plain, "confirm": confirmed}.get(step, act), step)


class Order(BaseModel):
    cents: int


def give_back(node_input: Undo[Order, Order]):
    story.append((node_input.input, node_input.output))
    return RequestInput(message="Is it back?")


@node(undo=give_back)
def take(order: Order) -> Order:
    return order


def sweep_up(node_input: Undo):
    story.append(f"swept {node_input.output}")


def fail(node_input):
    raise KeyError


order = Workflow(name="order", edges=[(START, in_turn)])
typed = Workflow(name="typed", edges=[(START, take, fail)])
lock = Limit("lock", concurrency=1)
locked = Workflow(
    name="locked", edges=[(START, Workflow(name="inner", edges=[(START, take, ask, fail)], limits=[lock]))]
)
greedy = Workflow(name="greedy", edges=[(START, node(act, undo=node(take_back, limits=[lock])), fail)], limits=[lock])
inline = Workflow(
    name="inline", edges=[(START, Workflow(name="part", edges=[(START, act)], undo=node(sweep_up, queue="back")), fail)]
)
then_plain = Workflow(name="then_plain", edges=[(START, act, plain)])
items = Workflow(name="items", edges=[(START, node(act, parallel_worker=True, max_parallel_workers=1))])


def ended(h, run):
    info = run.wait()
    h.skip()
    rig.assert_at_rest(h)
    assert not info.undoing and run.info().executions.done == run.info().executions.total
    return info


def test_a_failure_undoes_all_below_and_cannot_be_retried(h):
    run = h.start(order, ["a", ["b", "c"], ["d", "bad"], "e"])
    info = ended(h, run)
    assert story == ["a", "b", "c", "d", "bad", "-bad?", "-d", "-c", "-b", "-a"]
    assert (info.status, info.error, info.undone) == ("failed", "ConnectionError: the carrier is down", 5)
    with pytest.raises(ConflictError, match="would build on steps that were undone"):
        run.retry()


def test_a_parent_that_catches_the_error_keeps_its_own_steps(h):
    assert ended(h, h.start(order, ["a", ["try", "b", "bad"], "c"])).status == "completed"
    assert story == ["a", "b", "bad", "-bad?", "-b", "c"]


def test_a_retry_that_builds_on_no_undone_work_is_allowed(h):
    broken.add("plain")
    run = h.start(order, [["try", "a", "bad"], "plain"])
    assert run.wait().status == "failed"
    broken.clear(), run.retry()
    assert (ended(h, run).status, story) == ("completed", ["a", "bad", "-bad?", "-a"])


def test_a_parents_own_retries_come_first_and_build_on_nothing_undone(h):
    h.start(order, [["again", "a", "bad"]]).wait()
    assert story == ["a", "bad", "bad", "bad", "-bad?", "-a"]
    story.clear(), keys.clear()
    assert "is not tried again" in h.start(order, [["again", "z", ["a", "bad"]]]).wait().warnings[0]
    assert story == ["z", "a", "bad", "-bad?", "-a", "-z"]


@pytest.mark.parametrize(
    ("plan", "status", "rest"),
    [(["a", "b", "bad"], "failed", ["-b", "-a"]), (["a", ["try", "b", "bad"], "c"], "completed", ["-b", "c"])],
)
def test_a_failed_undo_stops_the_run_and_a_retry_goes_on(h, plan, status, rest):
    broken.add("b")
    run = h.start(order, plan)
    for _ in range(2):
        info = ended(h, run)
        assert (info.status, story) == ("failed", ["a", "b", "bad", "-bad?"])
        assert "take_back could not undo order@1/" in info.error and "the warehouse is down" in info.error
        run.retry()
    broken.clear()
    info = ended(h, run)
    assert (info.status, story[4:]) == (status, rest) and "warehouse" not in (info.error or "")


def test_cancelling_with_undo_and_without(h):
    kept, undone, empty = (h.start(order, plan) for plan in (["keep", "ask"], ["a", "b", "ask"], ["ask"]))
    h.skip()
    kept.cancel(), empty.cancel(undo=True), undone.cancel(undo=True), undone.cancel(undo=True)
    assert (undone.info().status, undone.info().undoing, h.requests()) == ("running", True, [])
    assert [ended(h, run).status for run in (undone, kept, empty)] == ["cancelled"] * 3
    assert story[3:] == ["-b", "-a"]


def test_a_cancel_whose_undo_fails_is_finished_by_a_retry(h):
    broken.add("a")
    run = h.start(order, ["a", "ask"])
    run.wait(), run.cancel(undo=True)
    assert ended(h, run).status == "failed"
    broken.clear(), run.retry()
    assert (ended(h, run).status, run.info().error, story) == ("cancelled", None, ["a", "-a"])


def test_an_undo_waits_for_the_body_and_sees_its_output(h):
    run, other = h.start(order, ["a"]), rig.another_worker(h)

    def meanwhile():
        run.cancel(undo=True), rig.drain(other)
        assert story == ["a"]

    rig.during(h, "act", meanwhile)
    assert (ended(h, run).status, story) == ("cancelled", ["a", "-a"])


def test_a_body_whose_worker_died_is_undone_as_unfinished(h):
    def die():
        run.cancel(undo=True)
        raise Crash

    run = h.start(order, ["a"])
    rig.during(h, "act", die)
    assert (ended(h, run).status, story) == ("cancelled", ["a", "-a?"])


def test_a_body_that_never_began_is_not_undone(h):
    h.will_answer({"confirmed": False})
    h.start(order, ["confirm", "bad"]).wait()
    h.start(typed, {"cents": "many"}).wait()
    assert story == ["bad", "-bad?"]


def test_a_branch_beside_the_failure_is_stopped_and_undone(h):
    assert ended(h, h.start(order, [["all", ["a", "ask"], ["b", "bad"]]])).status == "failed"
    assert story[3:] == ["-bad?", "-b", "-a"]


def test_each_item_of_a_batch_is_a_step(h):
    h.start(items, ["a", "bad"]).wait()
    assert story == ["a", "bad", "-bad?", "-a"]


@pytest.mark.parametrize("answered", [True, False])
def test_an_undo_gets_typed_values_may_ask_and_a_plain_cancel_stops_it(h, answered):
    run = h.start(typed, {"cents": "5"})
    info = run.wait()
    assert (info.status, info.undoing, story) == ("waiting", True, [(Order(cents=5), Order(cents=5))])
    assert rig.check(h) == {run.id: None}
    h.answer(info.requests[0].id, "yes") if answered else run.cancel()
    assert (ended(h, run).status, run.info().undone) == (("failed", 1) if answered else ("cancelled", 0))


def test_a_step_does_not_begin_while_a_released_worker_lives(h):
    run = h.start(order, ["a"])
    redis, key = h._store.redis, KEYS.run + queries.run_key(run.id)
    rig.work_until(h, lambda: rig.statuses(h, run, "act"))

    def spec():
        field = "s" + next(x["spec"] for x in rig.executions(h, run) if x["name"] == "act")
        return field, json.loads(redis.hget(key, field))

    field, guarded = spec()
    redis.hset(key, field, dumps(guarded | {"node": guarded["node"]["of"]}))  # As such a worker would have called it.
    redis.hset(KEYS.config, "mixed", 1)
    rig.drain(rig.worker(h))
    assert spec()[1] == guarded
    assert story == [] and "first release" in run.info().warnings[0]
    assert (run.wait().status, story) == ("completed", ["a"])


def test_a_released_client_cannot_retry_past_undone_work(h):
    broken.add("plain")
    run = h.start(then_plain, "a")
    before = run.wait()
    broken.clear()
    retry = "import sys; from orchestrator import Client; Client(sys.argv[1]).run(sys.argv[2]).retry()"
    subprocess.run([release_bin() / "python", "-I", "-c", retry, h._store.url, run.id], check=True)
    info = ended(h, run)
    assert (info.status, info.error, story) == ("failed", before.error, ["a", "-a"])
    assert "is not retried" in info.warnings[-1]


def test_the_crash_test_covers_undoing(h):
    report = h.crash_test(order, ["a", ["b", "bad"]], reset=story.clear, observe=lambda: list(dict.fromkeys(story)))
    assert (report.baseline.undone, report.changes, report.ran_again) == (3, [], {"act", "take_back"})


def test_an_undo_must_be_a_node():
    for wrong in ("take_back", lambda undo: None):
        with pytest.raises(ValueError, match="top level of a module"):
            node(plain, undo=wrong)


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_lock_is_held_until_the_undoing_is_over(h, cancelled):
    first = h.start(locked, {"cents": 1})
    (request,) = first.wait().requests
    h.start(locked, {"cents": 2})
    first.cancel(undo=True) if cancelled else h.answer(request.id, "yes")
    h.skip(5)
    assert len(h.calls(take)) == 1
    h.answer(first.info().requests[0].id, "yes")
    h.skip(5)
    assert len(h.calls(take)) == 2


def test_an_undo_that_asks_for_that_lock_says_so(h):
    run = h.start(greedy, "a")
    assert "would wait for ever for the limit lock" in run.wait().error
    h.skip(1), run.retry()
    assert (run.wait().undone, story) == (1, ["a", "-a"])


def test_a_graph_may_be_a_step_and_its_undo_may_have_a_queue(h):
    assert (h.start(inline, "a").wait().undone, story) == (2, ["a", "-a", "swept A"])


def test_nothing_is_undone_while_the_run_is_paused(h):
    run = h.start(order, ["a", "ask"])
    run.wait(), run.pause(), run.cancel(undo=True), h.skip(5)
    assert story == ["a"]
    run.resume()
    assert (run.wait().status, story) == ("cancelled", ["a", "-a"])
