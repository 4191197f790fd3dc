"""Code that changes under open runs."""

import sys
import types

import pytest

from orchestrator import OrchestratorError
from orchestrator.testing import Harness
from tests.faults import rig

SOURCE = """
import asyncio
from orchestrator import START, Context, Event, RequestInput, RetryConfig, Workflow, node

def quote(node_input): return node_input
def screen(node_input): return node_input
def ask(node_input): return RequestInput(message="Pay?")
def pay(node_input): return f"paid {node_input}"

async def desk(ctx: Context, node_input):
    ctx.state["begun"] = True
    cents = await ctx.run_node(quote, node_input)
    await ctx.run_node(ask)
    return await ctx.run_node(pay, cents)

dynamic = Workflow(name="dynamic", edges=[(START, desk)])
static = Workflow(name="static", edges=[(START, quote, ask, pay)])
"""
QUOTE, ASK, PAY = "    cents = await", "    await ctx.run_node(ask)\n", "    return await ctx.run_node(pay"
SCREEN = "    await ctx.run_node(screen, 1)\n"
PATCH = "    if ctx.patched('screen'):\n    " + SCREEN


@pytest.fixture
def release(monkeypatch):
    """Gives the module with each `old` replaced by its `new`."""

    def make(*edits):
        source = SOURCE
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        module = types.ModuleType("live_flows")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(source, vars(module))
        return module

    return make


@pytest.fixture
def h(release):
    with Harness(release()) as harness:
        yield harness


def paused(h, flow="dynamic"):
    run = h.start(flow, 7)
    assert run.wait().status == "waiting"
    return run


def resume(h, run):
    h.answer(run.info().requests[0].id, 7)
    return run.wait()


@pytest.mark.parametrize(
    ("flow", "edit"),
    [
        ("dynamic", ("def quote(node_input): return node_input", "def quote(node_input): return 0")),
        ("dynamic", ("def ask(", "@node(retry_config=RetryConfig(), timeout=99)\ndef ask(")),
        ("dynamic", ('"Pay?"', '"Really pay?"')),
        ("dynamic", (QUOTE, "    print('a log line')\n" + QUOTE)),
        ("dynamic", (PAY, SCREEN + PAY)),
        ("static", ("ask, pay)", "ask, screen, pay)")),
    ],
    ids=["finished leaf", "options", "question", "plain code", "later call", "later edge"],
)
def test_a_harmless_edit_lets_the_run_go_on(h, release, flow, edit):
    run = paused(h, flow)
    h.deploy(release(edit))
    assert rig.check(h) == {run.id: None}
    assert resume(h, run).output == "paid 7"


@pytest.mark.parametrize(
    ("flow", "edit", "words"),
    [
        ("dynamic", ("(quote, node_input)", "(quote, node_input + 1)"), ["recorded quote(7)", "called quote(8)"]),
        ("dynamic", (ASK, ""), ["ask(null)", "called pay(7)"]),
        ("dynamic", (ASK, SCREEN + ASK), ["ask(null)", "called screen(1)"]),
        ("dynamic", (ASK, "    await ctx.sleep(5)\n" + ASK), ["called a timer of 5 s"]),
        ("dynamic", (ASK, "    return 'early'\n"), ["ask(null)", "did not call that"]),
        ("dynamic", (ASK, "    1 / 0\n"), ["raised ZeroDivisionError"]),
        ("dynamic", ("quote", "price"), ["quote(7)", "called price(7)"]),
        ("dynamic", ("ask", "enquire"), ["ask"]),
        ("dynamic", ("desk", "counter"), ["desk"]),
        ("static", ('name="static"', 'name="other"'), ["no flow named 'static'"]),
        ("dynamic", ("async def desk(", "def desk(node_input): return pay(1)\nasync def old("), ["quote(7)"]),
        ("static", ("quote, ask, pay)", "quote, pay, ask)"), ["ask(7)", "called pay(7)"]),
    ],
    ids=[
        "input", "approval dropped", "call inserted", "sleep inserted", "early return", "error", "done node renamed",
        "open node renamed", "parent renamed", "flow renamed", "parent made a leaf", "edges swapped",
    ],
)  # fmt: skip
def test_a_breaking_edit_is_foreseen_sticks_the_run_and_is_undone_by_a_rollback(h, release, flow, edit, words):
    run = paused(h, flow)
    h.deploy(release(edit))
    h._simulation_()
    before = rig.snapshot(h._store.redis)
    assert rig.check(h)[run.id]
    assert rig.snapshot(h._store.redis) == before

    info = resume(h, run)
    assert info.status == "stuck"
    assert all(word in info.error for word in words), info.error
    with pytest.raises(OrchestratorError, match="stuck"):
        run.result()
    run.retry()
    assert (run.wait().status, h.calls("pay"), h.calls("screen")) == ("stuck", [], [])

    h.deploy(release())
    assert rig.check(h) == {run.id: None}
    run.retry()
    assert (run.result(), h.calls("quote"), h.calls("pay")) == ("paid 7", [7], [7])


def test_a_stuck_run_starts_nothing_more_and_can_be_cancelled(h, release):
    wide = (QUOTE, "    tasks = [asyncio.create_task(ctx.run_node(screen, n)) for n in range(50)]\n" + QUOTE)
    h.deploy(release(wide))
    run = h.start("dynamic", 7)
    rig.work_until(h, lambda: h.calls("screen"))
    h.deploy(release())
    assert run.wait().status == "stuck"
    assert len(h.calls("screen")) <= 2
    run.cancel()
    assert run.wait().status == "cancelled"
    rig.assert_at_rest(h)


def test_patched_keeps_old_runs_on_the_old_path(h, release):
    old = paused(h)
    h.deploy(release((ASK, PATCH + ASK)))
    assert rig.check(h) == {old.id: None}
    assert (resume(h, old).output, h.calls("screen")) == ("paid 7", [])
    new = paused(h)
    h.deploy()
    assert (resume(h, new).output, h.calls("screen")) == ("paid 7", [1])


def test_an_old_run_that_has_not_reached_a_patch_takes_the_new_path(h, release):
    run = paused(h)
    h.deploy(release((PAY, PATCH + PAY)))
    assert (resume(h, run).output, h.calls("screen")) == ("paid 7", [1])


def test_a_patch_keeps_its_answer_through_a_retry(h, release):
    h.replace("pay", ConnectionError())
    run = paused(h)
    assert resume(h, run).status == "failed"
    h.deploy(release((ASK, PATCH + ASK)))
    h.replace("pay", "paid")
    run.retry()
    assert (run.result(), h.calls("screen")) == ("paid", [])


def test_a_patch_can_be_removed_once_the_old_runs_have_ended(h, release):
    old = paused(h)
    h.deploy(release((ASK, PATCH + ASK)))
    new = paused(h)
    h.deploy(release((ASK, SCREEN + ASK)))
    found = rig.check(h)
    assert found[old.id] and not found[new.id]
    assert resume(h, new).output == "paid 7"


def test_a_retry_holds_new_code_to_the_history_so_it_cannot_pay_again(h, release):
    fails_late = (PAY + ", cents)", "    await ctx.run_node(pay, cents)\n    raise ValueError('a slip')")
    h.deploy(release(fails_late))
    run = paused(h)
    assert resume(h, run).status == "failed"
    h.deploy(release(("(pay, cents)", "(pay, cents + 1)")))
    run.retry()
    assert run.wait().status == "stuck"
    h.deploy(release())
    run.retry()
    assert (run.result(), h.calls("pay")) == ("paid 7", [7])


def test_a_retry_may_call_the_leaf_that_failed_with_a_corrected_input(h, release):
    h.replace("pay", lambda node_input: 1 / (node_input - 7))
    run = paused(h)
    assert resume(h, run).status == "failed"
    h.deploy(release(("(pay, cents)", "(pay, cents + 1)")))
    run.retry()
    assert run.result() == 1


@pytest.mark.parametrize(
    "edits",
    [[("screen", "vet"), (ASK, SCREEN.replace("screen", "vet") + ASK)], [(ASK, PATCH + ASK)]],
    ids=["new node", "patch"],
)
def test_an_old_worker_hands_back_what_only_a_new_one_can_run(h, release, edits):
    old = rig.worker(h)
    new = rig.another_worker(h, "new", [release(*edits)])
    h.will_answer(7)
    run = h.start("dynamic", 7)
    rig.work_until(h, lambda: rig.statuses(h, run, "desk"))
    for _ in range(2):  # The parent, and `quote`, after which the parent makes the new call.
        new.take_message()
    for _ in range(20):
        new.beat()
        h.skip(1)
        assert run.info().status == "running"
    assert old is rig.worker(h) and h.calls("ask") == []
    while run.info().status != "completed":
        new.move_clock(1)
        new.sweep()
        rig.drain(new)
        h._simulation_()._answer()
    assert run.info().output == "paid 7"


def test_an_old_worker_sticks_a_run_in_which_a_new_one_made_an_unguarded_call(h, release):
    edit = (PAY, SCREEN + PAY)
    run = paused(h)
    new = rig.another_worker(h, "new", [release(edit)])
    h.answer(run.info().requests[0].id, 7)
    new.take_message()
    assert (run.wait().status, h.calls("pay")) == ("stuck", [])
    h.deploy(release(edit))
    run.retry()
    assert (run.result(), h.calls("screen")) == ("paid 7", [1])


def test_an_approval_that_a_run_has_not_reached_is_not_protected_by_its_history(h, release):
    run = h.start("dynamic", 7)
    rig.work_until(h, lambda: rig.statuses(h, run, "quote"))
    h.deploy(release((ASK, "")))
    assert rig.check(h) == {run.id: None}
    assert run.result() == "paid 7"


def test_a_new_field_in_a_recorded_input_sticks_the_run_unless_it_has_a_fixed_default(h, release):
    def with_model(fields):
        model = f"import pydantic\nclass Bill(pydantic.BaseModel):\n    cents: int\n{fields}\ndef quote("
        return release(("def quote(", model), ("(quote, node_input)", "(quote, Bill(cents=node_input))"))

    h.deploy(with_model(""))
    run = paused(h)
    h.deploy(with_model("    note: str = ''"))
    assert rig.check(h) == {run.id: None}
    h.deploy(with_model("    note: str = pydantic.Field(default_factory=lambda: 'new')"))
    assert "no longer matches" in rig.check(h)[run.id]
