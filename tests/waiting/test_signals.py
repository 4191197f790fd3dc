"""A signal reaches exactly one wait, early or late, and a wait that has been given up takes none."""

import asyncio
import contextlib
import datetime as dt
import json
from decimal import Decimal

import pytest
from pydantic import BaseModel

from orchestrator import (
    START,
    AsyncClient,
    ConflictError,
    Context,
    LimitError,
    NodeError,
    NotFoundError,
    RetryConfig,
    Sensitive,
    SignalNode,
    Workflow,
    WorkflowDataError,
    drawing,
    node,
)
from orchestrator.store import parked
from orchestrator.testing import Harness
from orchestrator.worker.celery.start_message import start_or_park
from tests.faults import rig


class Parcel(BaseModel):
    grams: int
    door_code: Sensitive[int] = 0


async def receive(ctx: Context, node_input):
    key, seconds = node_input
    return (await ctx.wait_for_signal("parcel", key, schema=Parcel, timeout=seconds)).grams


async def own(ctx: Context, node_input):
    return [repr(await ctx.wait_for_signal("note")) for _ in range(node_input)]


async def impatient(ctx: Context, node_input):
    with contextlib.suppress(TimeoutError):
        return await asyncio.wait_for(ctx.wait_for_signal("parcel", "A"), 10)
    return "gave up"


@node(retry_config=RetryConfig(max_attempts=2))
async def shaky(ctx: Context, node_input):
    value = await ctx.wait_for_signal("parcel", "A")
    if ctx.attempt_count == 1:
        raise ConnectionError
    return value


async def wrongly(ctx: Context, node_input):
    await ctx.wait_for_signal(**node_input)


class Order(BaseModel):
    id: str


def order_id(order: Order):
    return order.id


def weigh(node_input: Parcel):
    return node_input.grams


def chase(node_input):
    return f"chasing {node_input['id']}"


arrival = SignalNode(
    name="arrival", signal="parcel", key=order_id, output_schema=Parcel, timeout=dt.timedelta(days=14),
    timeout_route="late",
)  # fmt: skip
returns = Workflow(name="returns", edges=[(START, receive)])
notes = Workflow(name="notes", edges=[(START, own)])
racing = Workflow(name="racing", edges=[(START, impatient)])
retrying = Workflow(name="retrying", edges=[(START, shaky)])
wrong = Workflow(name="wrong", edges=[(START, wrongly)])
batch = Workflow(name="batch", edges=[(START, node(receive, parallel_worker=True, max_parallel_workers=1))])
graph = Workflow(name="graph", edges=[(START, arrival), (arrival, {"late": chase, "__DEFAULT__": weigh})])


def waiting(h, key="A", seconds=None):
    run = h.start(returns, [key, seconds])
    assert run.wait().status == "waiting"
    return run


def test_oldest_goes_to_oldest_whichever_came_first(h):
    early = [waiting(h) for _ in range(2)]
    for grams in range(4):
        assert h.signal("parcel", {"grams": grams}, key="A")
    assert [signal.value["grams"] for signal in h.signals()] == [3, 2]
    assert [run.result() for run in early] + [h.start(returns, ["A", 0]).result() for _ in range(2)] == [0, 1, 2, 3]
    assert h.signals() == []


def test_a_repeat_is_told_by_name_key_and_id_until_the_retention_ends(h):
    sent = [("parcel", "A"), ("parcel", "A"), ("parcel", "B"), ("other", "A")]
    assert [h.signal(name, 1, key=key, id="e1", by="dhl") for name, key in sent] == [True, False, True, True]
    h.skip(dt.timedelta(days=31))
    assert h.signals() == [] and rig.left_by_runs(h) == []
    assert h.signal("parcel", 1, key="A", id="e1")
    log = [(entry.action, entry.by) for entry in h._deployment_.views.audit(newest_first=False).items]
    assert log[:6] == [("signal", "dhl")] * 3 + [("expire_signal", None)] * 3


def test_a_run_is_signalled_by_its_id_and_values_keep_their_types(h):
    run = h.start(notes, 2)
    assert [(wait.name, wait.key, wait.node, wait.deadline) for wait in run.wait().signals] == [
        ("note", run.id, "notes@1/own@1", None)
    ]
    run.signal("note", Decimal("1.10"), id="1"), run.signal("note")
    assert run.result() == ["Decimal('1.10')", "None"]
    assert run.signal("note", id="1") is False
    with pytest.raises(ConflictError, match="is completed"):
        run.signal("note")


def test_a_wait_past_its_time_takes_nothing_though_no_worker_has_noticed(h):
    run = waiting(h, seconds=60)
    rig.worker(h).move_clock(61)
    h.signal("parcel", {"grams": 1}, key="A")
    assert run.wait().error == "TimeoutError: No signal 'parcel' with the key 'A' came within 60 s"
    run.retry()
    assert run.result() == 1


def test_a_cancelled_run_takes_nothing(h):
    cancelled, next_in_line = waiting(h), waiting(h)
    cancelled.cancel()
    h.signal("parcel", {"grams": 1}, key="A")
    assert (next_in_line.result(), cancelled.info().signals) == (1, [])


def test_a_signal_that_loses_a_race_in_the_parent_is_given_back(h):
    run = h.start(racing)
    run.wait()
    rig.worker(h).move_clock(11)
    rig.worker(h).sweep()
    h.signal("parcel", {"grams": 1}, key="A")
    assert h.signals() == []
    assert run.result() == "gave up"
    assert h.start(returns, ["A", 0]).result() == 1


def test_a_parent_that_starts_over_keeps_the_signal_that_it_took(h):
    h.signal("parcel", "first", key="A"), h.signal("parcel", "second", key="A")
    assert h.start(retrying).result() == "first"
    assert [signal.value for signal in h.signals()] == ["second"]


def test_a_misfit_is_parked_and_the_wait_keeps_its_place_and_its_deadline(h):
    first, second = waiting(h, seconds=100), waiting(h)
    deadline = first.info().signals[0].deadline
    h.skip(50)
    h.signal("parcel", {"grams": "heavy", "door_code": "x4711"}, key="A", id="e1")
    info = first.wait()
    (warning,), (entry,) = info.warnings, parked.entries(h._store)
    assert "grams: Input should be a valid integer" in warning and "4711" not in warning + entry.reason
    assert (info.signals[0].deadline, entry.run_id) == (deadline, first.id)
    h.signal("parcel", {"grams": 1}, key="A")
    assert (first.result(), second.wait().status) == (1, "waiting")
    second.cancel()
    assert start_or_park(h._store, h._settings, parked.message(h._store, entry.id)) is None
    assert [signal.value for signal in h.signals()] == [{"grams": "heavy", "door_code": "x4711"}]


def test_waits_hold_no_place_in_a_batch(h):
    run = h.start(batch, [[key, None] for key in "ABC"])
    assert [wait.key for wait in run.wait().signals] == list("ABC")
    for grams, key in enumerate("CBA"):
        h.signal("parcel", {"grams": grams}, key=key)
    assert run.result() == [2, 1, 0]


def test_the_sweep_carries_a_signal_past_many_waits_that_have_lapsed(h):
    h.start(batch, [["A", 10]] * 30).wait()
    last = waiting(h)
    rig.worker(h).move_clock(11)
    h.signal("parcel", {"grams": 1}, key="A")
    h.skip()
    assert last.result() == 1


def test_a_node_of_a_graph(h):
    on_time, late = h.start(graph, {"id": "A"}), h.start(graph, {"id": "B"})
    h.signal("parcel", {"grams": "410"}, key="A")
    assert on_time.result() == 410
    h.skip(dt.timedelta(days=14))
    assert late.result() == "chasing B"


def test_the_kit_scripts_signals_also_for_a_crash_test(h):
    with pytest.raises(TimeoutError, match="waits for the signal 'parcel' with the key 'Z'"):
        h.start(returns, ["Z", None]).result()
    h.will_signal("parcel", {"grams": "heavy"}, key="A")
    h.will_signal("parcel", lambda wait: {"grams": len(wait.key)}, key="A")
    report = h.crash_test(returns, ["A", 60])
    assert (report.baseline.output, len(report.baseline.warnings), report.changes) == (1, 1, [])


def test_untaken_signals_are_limited_and_can_be_dropped():
    with Harness(__name__, max_signals=1) as h:
        run = waiting(h)
        h.signal("parcel", 1, key="B")
        with pytest.raises(LimitError, match="ORCHESTRATOR_MAX_SIGNALS"):
            h.signal("parcel", 2, key="C", id="e1")
        h.signal("parcel", {"grams": 1}, key="A")
        assert run.result() == 1
        h.drop_signal(number := h.signals()[0].number)
        with pytest.raises(NotFoundError):
            h.drop_signal(number)
        assert h.signal("parcel", 2, key="C", id="e1")


@pytest.mark.parametrize(
    "wrong", [{"name": ""}, {"name": None}, {"key": 7}, {"key": None}, {"id": "a\nb"}, {"value": object()}]
)
def test_a_wrong_signal_is_refused(h, wrong):
    with pytest.raises(WorkflowDataError, match=f"The signal's {next(iter(wrong))}"):
        h.signal(**{"name": "parcel", "key": "A"} | wrong)


def test_a_wrong_wait_fails_its_node(h):
    for given, words in [({"key": 7}, "key must be"), ({"timeout": -1}, "timeout must be"), ({"schema": 3}, "schema")]:
        with pytest.raises(NodeError, match=words):
            h.start(wrong, {"name": "parcel"} | given).result()


def test_a_celery_task_sends_one_and_its_id_tells_a_repeat(h):
    def send(headers=(), **named):
        message = {"headers": {"task": "orchestrator.signal", "id": "t1", **dict(headers)}}
        return start_or_park(
            h._store, h._settings, json.dumps(message | {"body": json.dumps([[], named, {}])}).encode()
        )

    assert [send(name="parcel", key="A", value=1), send(name="parcel", key="A", value=1)] == [None, None]
    assert [(signal.id, signal.value) for signal in h.signals()] == [("t1", 1)]
    assert "names no key" in send(name="parcel").reason
    assert "'payload' is unknown" in send(name="parcel", key="A", payload=1).reason
    assert "cannot be delayed" in send({"eta": "2100-01-01T00:00:00"}, name="parcel", key="A").reason


def test_the_asynchronous_client(h):
    async def use():
        async with AsyncClient(h.redis_url) as client:
            await client.signal("other", 1, key="A")
            return await client.run(run.id).signal("note", 1), len(await client.signals())

    run = h.start(notes, 1)
    assert (asyncio.run(use()), run.result()) == ((True, 2), ["1"])


def test_a_paused_run_keeps_its_signal(h):
    run = waiting(h)
    run.pause(), h.signal("parcel", {"grams": 1}, key="A"), h.skip(5)
    assert run.info().status != "completed"
    run.resume()
    assert run.result() == 1


def test_the_graph_is_drawn(h):
    assert "arrival" in drawing.svg(graph._outline_()) and "arrival" in drawing.mermaid(graph._outline_())
