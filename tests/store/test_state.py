"""State costs what is used of it, and can be deleted."""

import random

import pytest

from orchestrator import START, Context, NodeError, Workflow, WorkflowDataError, node
from orchestrator.artifacts import Artifacts
from orchestrator.store import queries
from orchestrator.store.protocol import keys
from orchestrator.testing import Harness
from tests.faults import rig
from tests.store.measuring import scripts, traffic
from tests.support.cluster import KEYS

LINE = "é" + "x" * 400


def step(node_input):
    return node_input


@node(parallel_worker=True)
def own_key(ctx: Context, node_input):
    ctx.state[f"item {node_input}"] = ctx.state.get("base", LINE)


def append(ctx: Context, node_input):
    ctx.state.setdefault("log", []).append([node_input, LINE])


async def each_item(ctx: Context, node_input):
    await ctx.run_node(own_key, list(range(node_input)))
    return len(ctx.state.to_dict())


async def key_a_turn(ctx: Context, node_input):
    for turn in range(node_input):
        ctx.state[f"turn {turn}"] = LINE
        await ctx.run_node(step, turn)
    return len(ctx.state.to_dict())


async def parent_appends(ctx: Context, node_input):
    for turn in range(node_input):
        append(ctx, turn)
        await ctx.run_node(step, turn)
    return len(ctx.state["log"])


async def child_appends(ctx: Context, node_input):
    for turn in range(node_input):
        await ctx.run_node(append, turn)
        assert ctx.state["log"] == [[number, LINE] for number in range(turn + 1)]
    return len(ctx.state["log"])


def edit(ctx: Context, node_input):
    """Each change is a key with its value, or alone to delete it."""
    for key, *value in node_input:
        if value:
            ctx.state[key] = value[0]
        else:
            ctx.state.pop(key)
    return ctx.state.to_dict()


async def deletes_and_replays(ctx: Context):
    ctx.state["app:flag"] = [1]
    await ctx.run_node(step, 1)
    ctx.state["app:flag"].append(2)
    del ctx.state["app:flag"]
    with pytest.raises(KeyError):
        del ctx.state["app:flag"]
    seen = await ctx.run_node(edit, [])
    await ctx.sleep(10)
    return [seen, ctx.state.to_dict(), "app:flag" in ctx.state]


async def saves(ctx: Context, node_input):
    before = await ctx.load_artifact(node_input)
    await ctx.save_artifact(node_input, "scan")
    await ctx.sleep(100)
    return before


GROWING = [each_item, key_a_turn, parent_appends, child_appends]
FLOWS = {
    f: Workflow(name=f"{f.__name__}_flow", edges=[(START, f)]) for f in [*GROWING, edit, deletes_and_replays, saves]
}
globals().update({flow.name: flow for flow in FLOWS.values()})


@pytest.fixture
def h(tmp_path):
    with Harness(__name__, retention_seconds=1000, data_dir=tmp_path) as harness:
        yield harness


def stored_bytes(h, run):
    return sum(map(len, h._store.redis.hvals(KEYS.run + queries.run_key(run.id))))


@pytest.mark.parametrize("body", GROWING)
def test_four_times_the_turns_cost_about_four_times_the_bytes(h, body):
    rig.worker(h).sweep()
    costs = []
    for turns in (40, 160):
        with traffic(h) as moved:
            run = h.start(FLOWS[body], turns)
            rig.drain(rig.worker(h))
        assert run.result() == turns
        costs.append((moved.bytes, stored_bytes(h, run)))
    assert all(large < 4.6 * small for small, large in zip(*costs, strict=True)), costs


@pytest.mark.parametrize("body", [parent_appends, child_appends])
def test_a_growing_value_is_the_same_on_every_replay(body):
    with Harness(__name__, replay_cache=0) as h:
        assert h.start(FLOWS[body], 14).result() == 14


def test_a_journal_holds_whole_values_while_a_released_worker_lives(h):
    rig.worker(h)
    h._store.redis.hset(KEYS.config, "mixed", 1)
    run = h.start(FLOWS[child_appends], 20)
    rig.drain(rig.worker(h))
    assert stored_bytes(h, run) > 200 * len(LINE) and run.result() == 20


def test_a_value_that_another_changes_before_the_commit_is_written_whole(h):
    long = [LINE] * 30
    h.start(FLOWS[edit], [["app:log", long]]).result()
    scope = f"{KEYS.state}a{FLOWS[edit].name}"
    rig.during(h, "edit", lambda: h._store.redis.hset(scope, "app:log", '"changed"'))
    assert h.start(FLOWS[edit], [["app:log", [*long, 1]]]).wait().state == {"app:log": [*long, 1]}


def test_random_edits_leave_what_a_dict_would_hold_and_a_true_size(h):
    chance, expected = random.Random(7), {}
    for _ in range(40):
        changes = []
        for key in chance.sample(["a", "b", "app:c", "app:d", "user:e"], 2):
            before = expected.get(key, [])
            value = chance.choice([None, [*before, LINE * 6], [*before, 1], [LINE * 9, *before][:5], before[:-1]])
            changes.append([key] if value is None else [key, value])
            expected = {k: v for k, v in (expected | {key: value}).items() if v is not None}
        info = h.start(FLOWS[edit], changes, session_id="s", user_id="ana").wait()
        assert info.output == info.state == expected
    for scope in h._store.redis.scan_iter(f"{KEYS.state}*"):
        held = h._store.redis.hgetall(scope)
        assert int(held.pop(keys.STATE_SIZE)) == sum(len((name + text).encode()) for name, text in held.items()) > 0


def test_very_many_keys_are_written_in_few_calls(h, monkeypatch):
    state = {f"{prefix}{number}": number for prefix in ("", "app:") for number in range(2500)}
    with scripts(h, monkeypatch) as made:
        assert h.start(FLOWS[edit], list(state.items())).wait().state == state
    assert max(count for _, count in made) < 200


def test_the_limit_counts_all_keys_and_not_what_is_replaced():
    with Harness(__name__, max_state_bytes=50_000) as h:
        for key in ["a", "app:b", "a", "a"]:
            h.start(FLOWS[edit], [[key, key[0] * 20_000]], session_id="s").result()
        with pytest.raises(NodeError, match="past the limit of 50,000"):
            h.start(FLOWS[edit], [["c", "x" * 20_000]], session_id="s").result()
        assert "c" in h.start(FLOWS[edit], [["a"], ["c", "x" * 20_000]], session_id="s").result()


@pytest.mark.parametrize("replay_cache", [0, 10])
def test_a_parent_deletes_a_key(replay_cache):
    with Harness(__name__, replay_cache=replay_cache) as h:
        assert h.start(FLOWS[deletes_and_replays]).result() == [{}, {}, False]
        assert not h._store.redis.keys(f"{KEYS.state}*")


def test_shared_keys_are_deleted_from_outside(h):
    flow = FLOWS[edit].name
    for user in ("ana", "bo"):
        h.start(flow, [["app:a", 1], ["app:b", 2], ["user:c", 3], ["user:d", 4]], user_id=user).result()
    assert h.delete_state(flow, "app:a", "app:none", by="ops") == 1
    assert (h.delete_state(flow, "user:c", user_id="bo"), h.delete_state(flow, user_id="ana")) == (1, 2)
    assert h.start(flow, [], user_id="ana").result() == {"app:b": 2}
    assert h.start(flow, [], user_id="bo").result() == {"app:b": 2, "user:d": 4}
    *_, first = (entry for entry in h._deployment_.views.audit().items if entry.action == "delete_state")
    assert (first.by, first.subject, first.details) == ("ops", flow, {"keys": ["app:a", "app:none"]})
    for wrong, user in [((), None), (("plain",), None), (("user:d",), None), (("app:b",), "bo")]:
        with pytest.raises(WorkflowDataError):
            h.delete_state(flow, *wrong, user_id=user)


def files(tmp_path):
    return [path for path in (tmp_path / "artifacts").rglob("*") if path.is_file()]


def test_a_users_artifacts_go_with_their_state(h, tmp_path):
    h.start(FLOWS[saves], "user:passport", user_id="ana").result()
    assert files(tmp_path) and h.delete_state(FLOWS[saves].name, user_id="ana") == 1
    h.skip(1)
    assert not files(tmp_path)


@pytest.mark.parametrize("reused", [False, True])
def test_a_deletion_of_artifacts_that_fails_is_repeated_and_spares_a_new_run(h, tmp_path, monkeypatch, caplog, reused):
    def away(*_):
        raise OSError("the bucket is away")

    h.start(FLOWS[saves], "receipt", run_id="one").result()
    with monkeypatch.context() as patch:
        patch.setattr(Artifacts, "files", away)
        h.skip(1001)
    assert files(tmp_path) and "the bucket is away" in caplog.text
    if reused:
        h.start(FLOWS[saves], "receipt", run_id="one").result()
        h.skip(400)
        assert files(tmp_path)
    h.skip(1001)
    assert not files(tmp_path) and rig.left_by_runs(h) == []
