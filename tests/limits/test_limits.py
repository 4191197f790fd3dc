"""Rates, concurrency, costs and locks, on the test kit's clock."""

import asyncio
import contextlib
import datetime as dt
import enum
import types
from decimal import Decimal

import pytest
from pydantic import BaseModel, ValidationError

from orchestrator import (
    START,
    Context,
    Limit,
    LimitError,
    Node,
    NodeError,
    NotFoundError,
    RequestInput,
    RetryConfig,
    Workflow,
    WorkflowDataError,
    automa,
    node,
    steps,
)
from orchestrator.authoring.catalog import Catalog
from orchestrator.store import limits
from orchestrator.worker import needs
from tests.faults import rig
from tests.limits.watching import assert_nothing_is_held, limit, load, now, shown
from tests.support.cluster import KEYS

began = []
DAY = 86400


class Refund(BaseModel):
    merchant: str = "a"
    cents: Decimal = Decimal(1)
    label: int = 0


def merchant_of(refund):
    return refund.merchant


def cents_of(refund):
    return refund.cents


gateway = Limit("gateway", rate=5, per=10)
daily = Limit("daily", rate=100, per=dt.timedelta(days=1), cost=cents_of, key=merchant_of)
lock = Limit("lock", concurrency=1, key=merchant_of)


def pay(node_input: Refund):
    began.append((now(), node_input.merchant, node_input.label))
    return node_input.label


def each(name, body, *limits, **options):
    item = node(body, name=f"{name}_item", parallel_worker=True, limits=list(limits), **options)
    return Workflow(name=name, edges=[(START, item)])


class Busy(Exception):
    retry_after = 30


def pay_when_not_busy(ctx: Context, node_input: Refund):
    pay(node_input)
    if node_input.cents == 13 and ctx.attempt_count == 1:
        raise Busy


def fail(node_input: Refund):
    pay(node_input)
    raise ConnectionError


def ask(node_input):
    return RequestInput(message=str(node_input))


async def review(ctx: Context, node_input: Refund):
    await ctx.run_node(pay, node_input)
    await ctx.run_node(ask, node_input.label)
    return node_input.label


again = RetryConfig(max_attempts=4, initial_delay=0, jitter=0)
paced = each("paced", pay, gateway, timeout=1)
budgeted = each("budgeted", pay, daily)
both = each("both", pay, gateway, daily)
backing_off = each("backing_off", pay_when_not_busy, daily, retry_config=again)
failing = each("failing", fail, gateway, retry_config=again, return_exceptions=True)
confirmed = each("confirmed", pay, daily, require_confirmation=True)
locked = each("locked", review, lock)
locked_two_at_a_time = each("locked_two_at_a_time", review, lock, max_parallel_workers=2)
locked_flow = Workflow(name="locked_flow", edges=[(START, review)], limits=[lock])
locked_twice = Workflow(name="locked_twice", edges=[(START, node(pay, limits=[lock]))], limits=[lock])


def refunds(count, **fields):
    return [{"label": label} | fields for label in range(count)]


def labels():
    return [label for _, _, label in began]


def gaps(apart):
    return [late[0] - early[0] for early, late in zip(began, began[apart:], strict=False)]


def test_a_rate_holds_across_runs_in_order_and_uses_no_attempt_or_timeout(h):
    runs = [h.start(paced, refunds(12, merchant=merchant)) for merchant in "ab"]
    h.skip()
    assert load(h, "gateway") == (0, 19)
    assert [run.result() for run in runs] == [list(range(12))] * 2
    assert len(began) == 24 and min(gaps(5)) >= 10 and began[-1][0] - began[0][0] < 44
    assert [label for _, merchant, label in began if merchant == "a"] == list(range(12))
    assert_nothing_is_held(h)
    h.skip(30 * DAY)
    assert rig.left_by_runs(h) == []


def test_a_node_that_waits_says_for_which_limit(h):
    run = h.start(both, refunds(2, cents=60) + refunds(11, merchant="b"))
    h.skip(11)
    waiting = [(x.status, x.limit) for x in shown(h, run, "both_item") if x.limit]
    assert sorted(waiting) == [("queued", "daily"), ("queued", "gateway"), ("queued", "gateway")]


def test_a_budget_counts_costs_for_each_key_and_a_small_one_does_not_overtake(h):
    run = h.start(budgeted, [{"cents": "60.5"}, {"cents": 40, "label": 1}, {"label": 2}, {"merchant": "b", "label": 3}])
    h.skip(DAY - 60)
    assert sorted(labels()) == [0, 3]
    run.result()
    assert labels()[2:] == [1, 2] and began[2][0] - began[0][0] >= DAY


def test_a_key_that_is_full_holds_up_no_other_under_a_shared_limit(h):
    h.start(both, refunds(30, cents=100))
    other = h.start(both, refunds(12, merchant="b"))
    h.skip(31)
    assert other.info().status == "completed" and len(began) == 13 and min(gaps(5)) >= 10


@pytest.mark.parametrize(
    ("cents", "words"), [(101, "costs 101, but the limit daily allows only 100 in 86400 s"), (-1, "not negative")]
)
def test_a_cost_that_can_never_fit_fails_the_node(h, cents, words):
    with pytest.raises(NodeError, match=f"LimitError.*{words}"):
        h.start(backing_off, [{"cents": cents}]).result()
    assert began == []
    assert_nothing_is_held(h)


def test_a_waiter_fails_when_the_rate_falls_below_its_cost_and_runs_on_a_retry_once_it_is_back(h):
    run = h.start(budgeted, refunds(2, cents=60))
    h.skip()
    h.set_limit("daily", rate=50)
    assert "allows only 50" in run.wait().error
    h.reset_limit("daily")
    run.retry()
    assert run.result() == [0, 1] and labels() == [0, 1]


def test_a_key_function_that_raises_fails_its_own_node_only(h):
    run = h.start(each_with_odd_key, [{"merchant": "1"}, {"merchant": "x"}])
    first, second = run.result()
    assert first == 0 and "invalid literal" in str(second)


def number_of(refund: Refund):
    return int(refund.merchant)


each_with_odd_key = each("each_with_odd_key", pay, Limit("odd", concurrency=1, key=number_of), return_exceptions=True)


def test_each_attempt_counts(h):
    h.start(failing, refunds(3)).result()
    assert len(began) == 12 and min(gaps(5)) >= 10
    assert_nothing_is_held(h)


def test_retry_after_holds_back_everyone_of_its_key(h):
    h.start(backing_off, [{"cents": 13}])
    h.skip(1)
    h.start(budgeted, [{"label": 1}, {"label": 2, "merchant": "b"}])
    h.skip(20)
    assert labels() == [0, 2]
    h.skip(10)
    assert sorted(labels()) == [0, 0, 1, 2]


def test_asking_for_a_confirmation_spends_nothing(h):
    h.will_answer({"confirmed": True}, times=None)
    h.start(confirmed, refunds(2, cents=50)).result()
    assert gaps(1)[0] < 60


def test_a_lock_lasts_from_a_parents_start_to_its_end(h):
    run = h.start(locked, [*refunds(3), {"merchant": "b", "label": 9}])
    for expected in ([0, 9], [0, 1, 9], [0, 1, 2, 9]):
        h.skip(DAY)
        assert sorted(labels()) == expected
        for request in h.requests():
            h.answer(request.id, "yes")
    assert run.result() == [0, 1, 2, 9]
    assert_nothing_is_held(h)


def test_a_flow_itself_can_be_a_lock_and_a_cancel_hands_it_on(h):
    runs = [h.start(locked_flow, refund) for refund in refunds(3)]
    h.skip()
    assert labels() == [0] and load(h, "lock") == (1, 2)
    runs[1].cancel()
    runs[0].cancel()
    h.skip(1)
    assert labels() == [0, 2] and load(h, "lock") == (1, 0)


def test_a_cancelled_lock_is_kept_until_the_leaf_below_it_has_stopped(h):
    first, _ = (h.start(locked_flow, refund) for refund in refunds(2))
    other = rig.another_worker(h)

    def cancel_and_let_time_pass():
        first.cancel()
        for _ in range(5):
            other.move_clock(0.2)
            other.sweep()
            rig.drain(other)
        seen.extend(labels())

    seen = []
    rig.during(h, "pay", cancel_and_let_time_pass)
    h.skip(1)
    assert (seen, labels()) == ([0], [0, 1])


def test_a_lock_that_comes_back_from_a_person_is_not_shut_out_by_those_that_wait_for_it(h):
    run = h.start(locked_two_at_a_time, refunds(5))
    h.skip(5)
    h.will_answer("yes", times=None)
    assert run.result() == list(range(5))


def test_a_lock_under_itself_fails_instead_of_waiting_for_ever(h):
    assert "its own ancestor locked_twice holds" in h.start(locked_twice, {}).wait().error
    assert_nothing_is_held(h)


class Stepped(steps.Workflow):
    @steps.step(limits=[gateway])
    async def only(self, ev: steps.StartEvent) -> steps.StopEvent:
        began.append((now(), "a", 0))
        return steps.StopEvent()


class Worked(automa.GraphAutoma):
    @automa.worker(is_start=True, is_output=True, limits=[gateway])
    def only(self):
        began.append((now(), "a", 0))


@pytest.mark.parametrize("flow", [Stepped, Worked])
def test_the_other_styles_take_limits_that_need_no_input(h, flow):
    for run in [h.start(flow) for _ in range(7)]:
        run.result()
    assert len(began) == 7 and min(gaps(5)) >= 10
    with pytest.raises(LimitError, match="the step only has no single input"):
        steps.step(limits=[lock])(Stepped.only)


async def impatient(ctx: Context, node_input):
    built_here = node(pay, limits=[Limit("built_here", rate=1, per=100)])
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*(ctx.run_node(built_here, r) for r in refunds(5))), 150)


impatient_flow = Workflow(name="impatient_flow", edges=[(START, impatient)])


def test_a_limit_may_be_built_in_a_parent_and_a_cancelled_waiter_leaves(h):
    h.start(impatient_flow).result()
    h.skip(1000)
    assert labels() == [0, 1] and limit(h, "built_here").per == 100
    assert_nothing_is_held(h)


def test_an_operators_change_holds_at_once_outlasts_a_restart_and_is_audited(h):
    run = h.start(paced, refunds(30))
    h.skip()
    h.set_limit("gateway", rate=12, by="ana")
    h.set_limit("gateway", rate=12, by="ana")
    h.skip()
    assert len(began) == 12
    h.set_limit("gateway", paused=True, per=dt.timedelta(seconds=5), by="ben")
    h.deploy()
    h.skip(DAY)
    found = limit(h, "gateway")
    assert (found.rate, found.per, found.paused, found.waiting, found.declared.rate) == (12, 5, True, 18, 5)
    with pytest.raises(TimeoutError, match="wait for the limit gateway"):
        run.wait()
    h.reset_limit("gateway", by="cy")
    h.skip()
    assert len(began) == 17 and not limit(h, "gateway").changed
    entries = h._deployment_.views.audit(newest_first=False).items
    assert [(e.action, e.by, e.subject, e.details) for e in entries if e.subject] == [
        ("set_limit", "ana", "gateway", {"rate": 12}),
        ("set_limit", "ben", "gateway", {"per": 5, "paused": True}),
        ("reset_limit", "cy", "gateway", None),
    ]


def test_a_pause_stops_what_is_already_queued_and_a_resume_reaches_every_key(h):
    run = h.start(budgeted, [{"merchant": str(number)} for number in range(100)])
    rig.work_until(h, lambda: began)
    h.set_limit("daily", paused=True)
    h.skip(60)
    assert len(began) == 1 and load(h, "daily") == (0, 99)
    assert rig.worker(h).sweep() is None, "waiters have set timers"
    h.set_limit("daily", paused=False)
    h.skip()
    assert run.info().status == "completed"


@pytest.mark.parametrize(
    "changes",
    [{}, {"rate": 0}, {"rate": "5"}, {"rate": float("nan")}, {"per": 0}, {"concurrency": 1.5}, {"concurrency": True},
     {"paused": "no"}],
    ids=str,
)  # fmt: skip
def test_a_bad_change_is_refused(h, changes):
    with pytest.raises(WorkflowDataError, match=next(iter(changes), "Nothing was changed")):
        h.set_limit("gateway", **changes)


def test_a_misspelt_limit_is_refused(h):
    h.limits()
    with pytest.raises(NotFoundError, match="Did you mean gateway"):
        h.set_limit("gatway", paused=True)


def module_with(name, **members):
    made = types.ModuleType(name)
    vars(made).update(members)
    return made


def test_declarations_that_disagree_are_refused():
    twin, other = Limit("gateway", rate=5, per=dt.timedelta(seconds=10)), Limit("gateway", rate=6, per=10)
    assert Catalog([module_with("one", a=gateway, b=twin)]).limits == {"gateway": {"rate": 5, "per_ms": 10000}}
    with pytest.raises(LimitError, match="rate=5 in one:a, and with rate=6 in the node pay"):
        Catalog([module_with("one", a=gateway, b=Workflow(name="w", edges=[(START, node(pay, limits=[other]))]))])


@pytest.mark.parametrize(
    "fields",
    [{"name": "two words"}, {"rate": 0}, {"rate": 0.5}, {"per": -1}, {"concurrency": 0}, {"key": lambda refund: 1},
     {"key": review}, {"cost": pay_when_not_busy}],
    ids=lambda fields: next(iter(fields)),
)  # fmt: skip
def test_a_bad_declaration_is_refused(fields):
    with pytest.raises(ValidationError, match=next(iter(fields))):
        Limit(**{"name": "fine"} | fields)


def test_during_a_deploy_the_stricter_holds(h):
    h.limits()
    newer = module_with("newer", gateway=Limit("gateway", rate=1, per=5, concurrency=3))
    rig.another_worker(h, modules=[newer]).sweep()
    found = limit(h, "gateway")
    assert (found.rate, found.per, found.concurrency) == (1, 5, 3)
    h.skip(600)  # Its lease ends.
    found = limit(h, "gateway")
    assert (found.rate, found.per, found.concurrency) == (5, 10, None)
    assert limits.stricter([{"per_ms": 1000}, {"rate": 60, "per_ms": 60000}, {"rate": 1, "per_ms": 1000}])["rate"] == 1


def test_a_limit_that_a_deploy_adds_holds_for_what_is_already_called(h):
    def code(*limits):
        return module_with("deployed", flow=each("deployed", pay, *limits))

    h.deploy(code())
    run = h.start("deployed", refunds(12))
    rig.work_until(h, lambda: began)
    h.deploy(code(gateway))
    h.skip()
    assert len(began) == 6
    assert run.result() == list(range(12))


def test_a_damaged_waiter_holds_up_nobody(h):
    first, second = (h.start(paced, refunds(6, merchant=merchant)) for merchant in "ab")
    h.skip()
    h._store.redis.hset(KEYS.run + rig.queries.run_key(first.id), "run", "{")
    assert second.result() == list(range(6))


def test_one_key_in_two_forms_is_one_key():
    colour = enum.Enum("colour", {"red": "7"})
    assert len({needs._key_digest("n", key) for key in (7, "7", colour.red)}) == 1


class Tiered(Node):
    limits: dict[str, int]

    async def run_node_impl(self, *, ctx, node_input):
        yield self.limits[node_input]


tiered = Workflow(name="tiered", edges=[(START, Tiered(name="tier", limits={"gold": 3}))])


def test_a_node_class_keeps_its_own_field_named_limits(h):
    assert h.start(tiered, "gold").result() == 3
