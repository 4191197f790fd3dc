"""The test kit, used as a user would."""

import asyncio
import datetime as dt
import os
import subprocess
import sys
from unittest import mock

import pytest
from pydantic import BaseModel

from orchestrator import (
    START,
    Client,
    Context,
    InvalidAnswerError,
    NodeError,
    NotFoundError,
    RequestInput,
    RetryConfig,
    Workflow,
    node,
)
from orchestrator.testing import Harness

DAY = 86400


class Bill(BaseModel):
    cents: int


class Receipt(BaseModel):
    number: int


@node(retry_config=RetryConfig(max_attempts=3, initial_delay=60), queue="payments")
def charge(node_input: Bill) -> Receipt:
    raise ConnectionError("the real gateway")


def double(node_input):
    return node_input * 2


def ask(node_input):
    return RequestInput(message=f"Ship {node_input}?", response_schema=bool, roles="stores", timeout=DAY, default=False)


async def ask_each(ctx: Context, node_input):
    return [await ctx.run_node(ask, item) for item in node_input]


async def remind(ctx: Context, node_input):
    began = ctx.now()
    for day in range(node_input):
        await ctx.sleep(DAY)
        await ctx.run_node(double, day)
    return (ctx.now() - began).days


async def keep(ctx: Context, node_input):
    await asyncio.sleep(0.001)
    await ctx.save_artifact("note", node_input)
    return await ctx.load_artifact("note")


billing = Workflow(name="billing", edges=[(START, charge)])
doubling = Workflow(name="doubling", edges=[(START, node(double, parallel_worker=True))])
shipping = Workflow(name="shipping", edges=[(START, ask_each)])
reminders = Workflow(name="reminders", edges=[(START, remind)])
guarded = Workflow(name="guarded", edges=[(START, node(double, require_confirmation=True))])
nested = Workflow(name="nested", edges=[(START, billing)])
keeping = Workflow(name="keeping", edges=[(START, keep)])


@pytest.fixture
def h():
    with Harness(__name__) as harness:
        yield harness


def test_the_fixture_has_the_tests_own_flows_and_the_projects(harness):
    assert harness.start(doubling, [1, 2]).result() == [2, 4]
    assert harness.start("code_repair", "x = 1 \n").result()["source"] == "x = 1\n"
    with pytest.raises(NotFoundError, match="doubling"):
        harness.start("dubling")


def test_a_client_in_the_code_under_test_reaches_the_harness(harness):
    with Client() as client:
        id = client.start("doubling", [4]).id
    assert harness.run(id).result() == [8]


def test_nothing_runs_until_the_test_waits(h):
    run = h.start(doubling, [1])
    assert (run.info().status, h.calls(double)) == ("running", [])
    assert run.wait().status == "completed"


def test_retry_delays_are_skipped_and_each_attempt_is_a_call(h):
    with pytest.raises(NodeError, match="the real gateway"):
        h.start(billing, {"cents": 5}).result()
    assert h.calls(charge) == h.calls("charge") == [{"cents": 5}] * 3


@pytest.mark.parametrize("target", [charge, charge.func, "charge"])
def test_a_stand_in_gets_the_real_nodes_types(h, target):
    h.replace(target, lambda bill: {"number": str(bill.cents)})
    assert h.start(billing, {"cents": 5}).result() == {"number": 5}


def test_a_mock_stands_in_under_the_real_retry_config(h):
    gateway = mock.Mock(side_effect=[ConnectionError(), Receipt(number=7)])
    h.replace(charge, gateway)
    assert h.start(billing, {"cents": 5}).result() == {"number": 7}
    assert gateway.mock_calls == [mock.call(Bill(cents=5))] * 2


def test_a_value_an_error_an_async_mock_and_a_parent_stand_in(h):
    async def parent(ctx, node_input):
        return {"number": await ctx.run_node(double, node_input.cents)}

    for stand_in, number in [({"number": 1}, 1), (mock.AsyncMock(return_value={"number": 2}), 2), (parent, 10)]:
        h.replace(charge, stand_in)
        assert h.start(billing, {"cents": 5}).result() == {"number": number}
    h.replace(charge, ValueError("declined"))
    assert h.start(billing, {"cents": 5}).wait().error == "ValueError: declined"


def test_a_workflow_is_replaced_whole_and_may_stand_in(h):
    h.replace(billing, "skipped")
    assert h.start(nested, {"cents": 5}).result() == "skipped"
    h.replace(billing, doubling)
    assert h.start(nested, [3]).result() == [6]
    assert h.calls(charge) == []


def test_a_parallel_worker_is_replaced_item_by_item(h):
    h.replace(double, lambda node_input: -node_input)
    assert h.start(doubling, [1, 2]).result() == [-1, -2]
    assert h.calls(double) == [1, 2]


def test_a_stand_in_still_needs_its_confirmation(h):
    h.replace(double, "done")
    h.will_answer({"confirmed": False})
    assert "not run" in h.start(guarded, 1).result()["error"]
    assert h.calls(double) == []
    h.will_answer({"confirmed": True})
    assert h.start(guarded, 1).result() == "done"


def test_scripted_answers_go_to_the_requests_that_they_fit(h):
    h.will_answer(False, to="Ship b")
    h.will_answer(True, to="stores", times=2)
    h.will_answer(lambda request: request.message == "Ship e?", to="ask", times=None)
    assert h.start(shipping, list("abcde")).result() == [True, False, True, False, True]


def test_a_request_with_no_script_stays_open(h):
    h.will_answer(True, to=lambda request: "z" in request.message)
    run = h.start(shipping, ["a"])
    with pytest.raises(TimeoutError, match=r"Ship a\?.*will_answer"):
        run.result()
    h.answer(run.info().requests[0].id, True)
    assert run.result() == [True]


def test_a_bad_scripted_answer_fails_the_test(h):
    h.will_answer("perhaps")
    with pytest.raises(InvalidAnswerError):
        h.start(shipping, ["a"]).wait()


def test_skip_passes_a_deadline_and_no_more(h):
    run = h.start(shipping, ["a"])
    h.skip(dt.timedelta(hours=23))
    assert run.info().status == "waiting"
    h.skip(dt.timedelta(hours=2))
    assert run.info().output == [False]


def test_skip_stops_at_each_timer_and_wait_skips_the_rest(h):
    run = h.start(reminders, 30)
    h.skip(3.5 * DAY)
    assert h.calls(double) == [0, 1, 2]
    h.deploy()
    assert run.result() == 30
    assert h.calls(remind) == [30]


def test_a_run_that_never_ends_is_reported(h, monkeypatch):
    monkeypatch.setattr("orchestrator.testing._simulation.MOST_SKIPS", 5)
    with pytest.raises(TimeoutError, match=r"harness\.skip"):
        h.start(reminders, 10**6).wait()
    with pytest.raises(TimeoutError, match="after 0 s"):
        h.start(reminders, 10**6).wait(0)


def test_it_works_inside_an_async_test(h):
    async def test():
        assert h.start(keeping, "text").result() == "text"
        h.start(shipping, ["a"]).wait()
        h.deploy()
        await asyncio.sleep(0.001)
        return "went on"

    assert asyncio.run(test()) == "went on"


def test_ctrl_c_and_pytests_verdicts_in_a_node_reach_the_test(h):
    h.replace(double, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        h.start(doubling, [1]).wait()
    h.replace(double, lambda: pytest.fail("must not run"))
    with pytest.raises(pytest.fail.Exception, match="must not run"):
        h.start(doubling, [1]).wait()


def test_harnesses_share_nothing_and_ignore_the_configured_stores(h, monkeypatch, tmp_path):
    monkeypatch.setenv("ORCHESTRATOR_ARTIFACTS_URL", str(tmp_path))
    h.start(doubling, [1], run_id="same")
    with Harness(__name__) as other:
        assert other.start(keeping, "text", run_id="same").result() == "text"
    assert not list(tmp_path.iterdir())


def test_a_misspelt_name_is_refused(h):
    with pytest.raises(NotFoundError, match="Did you mean charge"):
        h.replace("chrage", None)
    with pytest.raises(NotFoundError, match="Did you mean charge"):
        h.calls("chrage")


def test_bad_arguments_are_refused(h):
    with pytest.raises(TypeError, match="redis_url"):
        Harness(redis_url=h.redis_url)
    with pytest.raises(ValueError, match="forwards"):
        h.skip(-1)
    with pytest.raises(ValueError, match="times"):
        h.will_answer(True, times=0)
    with pytest.raises(ValueError, match="outptu"):
        h.crash_test(doubling, [1], ignore=["outptu"])


def test_a_new_project_gets_the_fixture_and_pays_nothing_until_it_is_used(tmp_path):
    (tmp_path / "flows.py").write_text(
        "from orchestrator import START, Workflow\n"
        "def greet(node_input): return 'hello ' + node_input\n"
        "hello = Workflow(name='hello', edges=[(START, greet)])\n"
    )
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_light(): assert not {'redis', 'orchestrator.worker'} & set(sys.modules)\n"
        "def test_flow(harness): assert harness.start('hello', 'you').result() == 'hello you'\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "orchestrator"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
