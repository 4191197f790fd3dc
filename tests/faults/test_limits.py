import pytest

from orchestrator import START, Context, Event, LimitError, RequestInput, RetryConfig, Settings, Workflow, node
from orchestrator.testing import Harness
from tests.faults import rig


def echo(node_input):
    return node_input


@node(retry_config=RetryConfig(max_attempts=2))
def produce(node_input):
    where, size = node_input
    text = "x" * size
    return (
        RequestInput(payload=text)
        if where == "payload"
        else Event(**{where: {"big": text} if where == "state" else text})
    )


async def pass_on(ctx: Context, node_input):
    await ctx.run_node(echo, "x" * node_input)


async def recurse(ctx: Context, node_input):
    return await ctx.run_node(recurse, node_input - 1) if node_input else "bottom"


async def loop(ctx: Context, node_input):
    for n in range(node_input):
        await ctx.run_node(echo, n)


async def poll(ctx: Context):
    while True:
        await ctx.sleep(1)


producing = Workflow(name="producing", edges=[(START, produce)])
passing = Workflow(name="passing", edges=[(START, pass_on)])
deep = Workflow(name="deep", edges=[(START, recurse)])
long = Workflow(name="long", edges=[(START, loop)])
endless = Workflow(name="endless", edges=[(START, poll)])
wide = Workflow(name="wide", edges=[(START, node(echo, parallel_worker=True))])


@pytest.mark.parametrize(
    ("setting", "limit", "flow", "within", "past"),
    [
        ("max_value_bytes", 1000, producing, ["output", 900], ["output", 1001]),
        ("max_value_bytes", 1000, producing, ["message", 900], ["message", 1001]),
        ("max_value_bytes", 1000, producing, ["payload", 900], ["payload", 1001]),
        ("max_value_bytes", 1000, passing, 900, 1001),
        ("max_state_bytes", 1000, producing, ["state", 900], ["state", 1001]),
        ("max_items", 5, wide, [0] * 5, [0] * 6),
        ("max_steps", 12, long, 10, 11),
        ("max_steps", 12, wide, [0] * 10, [0] * 11),
        ("max_depth", 5, deep, 4, 5),
    ],
    ids=["output", "message", "payload", "input", "state", "items", "steps", "steps at once", "depth"],
)
def test_past_a_limit_comes_an_error_that_names_it(setting, limit, flow, within, past):
    with Harness(__name__, **{setting: limit}) as h:
        assert h.start(flow, within).wait().error is None
        info = h.start(flow, past).wait()
        assert (info.status, info.state, info.messages) == ("failed", {}, [])
        assert info.error.startswith("LimitError") and f"ORCHESTRATOR_{setting.upper()}" in info.error
        assert ("artifact" in info.error) == setting.endswith("bytes")


def test_a_limit_counts_bytes_not_characters():
    with Harness(__name__, max_value_bytes=1000) as h, pytest.raises(LimitError):
        h.start(wide, ["€" * 500])


def test_a_batch_past_the_limit_runs_no_item_and_goes_on_once_the_limit_is_raised():
    with Harness(__name__, max_items=2) as h:
        run = h.start(wide, [1, 2, 3])
        assert (run.wait().status, h.calls(echo)) == ("failed", [])
        h._settings.max_items = 3
        run.retry()
        assert run.result() == [1, 2, 3]


def test_a_loop_past_the_limit_goes_on_once_the_limit_is_raised():
    with Harness(__name__, max_steps=12) as h:
        run = h.start(long, 20)
        assert run.wait().status == "failed"
        h._settings.max_steps = 22
        run.retry()
        assert (run.wait().status, h.calls(echo)) == ("completed", list(range(20)))


def test_a_loop_of_nothing_but_timers_meets_the_limit_on_steps():
    with Harness(__name__, max_steps=10) as h:
        assert "ORCHESTRATOR_MAX_STEPS" in h.start(endless).wait().error


def test_a_client_is_refused_before_anything_is_stored():
    with Harness(__name__, max_value_bytes=1000, max_state_bytes=1000) as h:
        with pytest.raises(LimitError, match="artifact"):
            h.start(wide, ["x" * 1001])
        with pytest.raises(LimitError, match="ORCHESTRATOR_MAX_STATE_BYTES"):
            h.start(wide, [], state={"big": "x" * 1001})
        assert rig.left_by_runs(h) == []
        run = h.start(producing, ["payload", 1])
        with pytest.raises(LimitError):
            h.answer(run.wait().requests[0].id, "x" * 1001)
        assert run.wait().status == "waiting"


def test_the_default_depth_can_be_reached(h):
    assert h.start(deep, Settings().max_depth - 1).result() == "bottom"


def test_a_hundred_thousand_items_fit_the_defaults(h):
    rows = [{"order_id": f"ORD-{n:08}", "amount_usd": "12.34", "note": "x" * 100} for n in range(100_000)]
    run = h.start(wide, rows)
    rig.work_until(h, lambda: h.calls(echo))
    info = run.info()
    assert (info.status, info.executions.total) == ("running", 100_002)
    assert h._settings.max_steps >= 10 * len(rows)
