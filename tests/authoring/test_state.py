"""What runs share, and what they do not."""

import pytest

from orchestrator import START, RequestInput, RetryConfig, Workflow, node

KEYS = ["plain", "user:k", "app:k", "temp:k"]


def swap(ctx, node_input):
    before = {key: ctx.state[key] for key in KEYS if key in ctx.state}
    ctx.state.update(dict.fromkeys(KEYS, node_input))
    return sorted(before)


swapping = Workflow(name="swapping", edges=[(START, swap)])
other_flow = Workflow(name="other_flow", edges=[(START, swap)])


@pytest.mark.parametrize(
    ("flow", "options", "seen"),
    [
        (swapping, {}, ["app:k"]),
        (swapping, {"user_id": "ana"}, ["app:k", "user:k"]),
        (swapping, {"user_id": "ana", "session_id": "s"}, ["app:k", "plain", "user:k"]),
        (swapping, {"user_id": "bo", "session_id": "t"}, ["app:k"]),
        (other_flow, {"user_id": "ana"}, []),
        (other_flow, {"user_id": "ana", "session_id": "s"}, ["plain"]),
    ],
)
def test_each_scope_reaches_as_far_as_it_should(h, flow, options, seen):
    h.start(swapping, 1, user_id="ana", session_id="s").result()
    run = h.start(flow, 2, **options)
    assert run.result() == seen
    assert run.info().state == {"plain": 2, "user:k": 2, "app:k": 2}


def test_runs_without_a_user_or_session_share_only_app_keys(h):
    assert [h.start(swapping, n).result() for n in (1, 2)] == [[], ["app:k"]]


def ask(node_input):
    return RequestInput(payload=node_input)


async def watch(ctx, node_input):
    if node_input is not None:
        return ctx.state.update(dict.fromkeys(KEYS[:3], node_input))
    seen = []
    for _ in range(3):
        seen.append([ctx.state.to_dict(), [ctx.state.get(key) for key in KEYS[:3]]])
        await ctx.run_node(ask, seen[-1])
    return seen


watching = Workflow(name="watching", edges=[(START, watch)])


def test_a_parents_reads_replay_although_other_runs_change_the_keys(h):
    shared = {"user_id": "ana", "session_id": "s"}
    run = h.start(watching, **shared)
    for value in (1, 2, 3):
        (request,) = run.wait().requests
        h.start(watching, value, **shared).result()
        h.answer(request.id, "on")
    wanted = [[dict.fromkeys(KEYS[:3], value), [value] * 3] for value in (1, 2)]
    assert run.result() == [[{}, [None] * 3], *wanted]


attempts = []


@node(retry_config=RetryConfig(max_attempts=2))
def identify(ctx):
    attempts.append((ctx.execution_id, ctx.idempotency_key, ctx.uuid(), ctx.random()))
    if ctx.attempt_count == 1:
        raise ConnectionError


identities = Workflow(name="identities", edges=[(START, identify, node(identify, name="second"))])


def test_identity_and_chance_are_the_same_on_every_attempt_and_unique_otherwise(h):
    attempts.clear()
    for run_id in ("one", "two"):
        h.start(identities, run_id=run_id).result()
    assert attempts[::2] == attempts[1::2]
    assert [len(set(column)) for column in zip(*attempts, strict=True)] == [4] * 4
    assert attempts[0][0] == "one/identities@1/identify@1"


async def save(ctx, node_input):
    return [await ctx.save_artifact(name, content) for name, content in node_input["save"]]


async def load(ctx, node_input):
    return [repr(await ctx.load_artifact(*which)) for which in node_input["load"]]


async def save_and_load(ctx, node_input):
    return [await ctx.run_node(step, node_input) for step in (save, load)]


async def save_in_parent(ctx):
    versions = []
    for content in ("one", "two"):
        versions.append(await ctx.save_artifact("report", content))
        await ctx.run_node(load, {"load": []})
    return versions


async def save_and_fail(ctx):
    await ctx.save_artifact("report", "lost")
    raise ConnectionError


async def save_large(ctx):
    await ctx.save_artifact("scan", b"x" * 2**21)
    return len(await ctx.load_artifact("scan"))


def state_large(ctx):
    ctx.state["scan"] = "x" * 2**21


artifacts, in_parent, failing, large, too_large = (
    Workflow(name=f.__name__, edges=[(START, f)])
    for f in (save_and_load, save_in_parent, save_and_fail, save_large, state_large)
)


def test_artifacts_have_versions_and_keep_their_type(h):
    saves = [("a", b"\xff"), ("a", "text"), ("../b", "")]
    loads = [["a"], ["a", 0], ["a", 2], ["../b"], ["missing"]]
    run = h.start(artifacts, {"save": saves, "load": loads})
    assert run.result() == [[0, 1, 0], ["'text'", "b'\\xff'", "None", "''", "None"]]
    assert run.info().state == {}
    folder = h._settings.data_dir
    assert [path.parent.parent for path in folder.rglob("*") if path.is_file()] == [folder / "artifacts"] * 3


def test_artifacts_belong_to_the_session_or_the_user(h):
    h.start(artifacts, {"save": [("a", "1"), ("user:a", "2")], "load": []}, session_id="s", user_id="ana").result()
    loads = {"save": [], "load": [["a"], ["user:a"]]}
    assert h.start(artifacts, loads, session_id="s", user_id="bo").result()[1] == ["'1'", "None"]
    assert h.start(artifacts, loads, session_id="t", user_id="ana").result()[1] == ["None", "'2'"]


def test_a_parent_saves_each_version_once(h):
    assert h.start(in_parent, session_id="s").result() == [0, 1]
    assert h.start(artifacts, {"save": [("report", "three")], "load": []}, session_id="s").result()[0] == [2]


def test_a_failed_attempts_artifact_is_not_kept(h):
    assert h.start(failing, session_id="s").wait().status == "failed"
    assert h.start(artifacts, {"save": [], "load": [["report"]]}, session_id="s").result()[1] == ["None"]


def test_what_is_too_large_for_state_fits_in_an_artifact(h):
    assert "ctx.save_artifact" in h.start(too_large).wait().error
    assert h.start(large).result() == 2**21
