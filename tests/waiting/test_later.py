"""Runs that a flow, a time or a schedule starts."""

import datetime as dt
import json
import zoneinfo

import pytest

from orchestrator import (
    START,
    ConflictError,
    Context,
    NodeError,
    NotAllowedError,
    NotFoundError,
    RequestInput,
    Workflow,
    WorkflowDataError,
)
from orchestrator.client import actions
from orchestrator.client.timing import Timing
from orchestrator.worker.celery.start_message import start_or_park
from tests.faults import rig

BERLIN = zoneinfo.ZoneInfo("Europe/Berlin")


def note(ctx: Context, node_input):
    return ctx.now().timestamp()


def ask(node_input):
    return RequestInput(message="Go on?", exclude_starter=True)


async def hand_over(ctx: Context, node_input):
    return await ctx.start_run(**node_input)


async def count_down(ctx: Context, node_input):
    if node_input:
        await ctx.start_run(endless, node_input - 1, at=ctx.now() + dt.timedelta(days=1))


noted = Workflow(name="noted", edges=[(START, note)])
asking = Workflow(name="asking", edges=[(START, ask)])
starter = Workflow(name="starter", edges=[(START, hand_over)])
endless = Workflow(name="endless", edges=[(START, count_down)])


def runs(h):
    return h._deployment_.views.runs(limit=500).items[::-1]


def test_a_run_from_a_flow_outlives_its_starter_and_binds_the_same_person(h):
    other = h.run(h.start(starter, {"flow": "asking", "priority": "low", "labels": {"a": "b"}}, by="Ana").result())
    assert other.info().labels == {"a": "b"}
    (request,) = other.wait().requests
    with pytest.raises(NotAllowedError, match="started this run"):
        h.answer(request.id, "yes", by="ana")


def test_it_is_started_once_whenever_the_worker_dies(h):
    report = h.crash_test(starter, {"flow": "asking"})
    assert (report.changes, report.ran_again) == ([], {"start_run", "ask"})


def test_an_endless_flow_starts_its_successor(h):
    h.start(endless, 3).wait()
    h.skip(dt.timedelta(days=2, seconds=30))
    assert [run.status for run in runs(h)] == ["completed"] * 3 + ["running"]


def test_a_wrong_start_fails_the_starter(h):
    for order, words in [({"flow": "notde"}, "Did you mean noted"), ({"flow": "noted", "by": "x"}, "does not take by")]:
        with pytest.raises(NodeError, match=words):
            h.start(starter, order).result()


def test_starting_at_a_time(h):
    at = h.now().replace(microsecond=0) + dt.timedelta(hours=5)
    run, cancelled = h.start(noted, at=at), h.start(noted, at=at)
    cancelled.cancel()
    h.skip(dt.timedelta(hours=4))
    assert (run.info().starts_at, h.calls(note)) == (at, [])
    assert h._deployment_.views.execution(run.id).status == "sleeping"
    assert 0 <= run.result() - at.timestamp() < 60 and len(h.calls(note)) == 1
    with pytest.raises(WorkflowDataError, match="with a time zone"):
        h.start(noted, at=dt.datetime(2040, 1, 1))


def test_celerys_eta_does_the_same(h):
    eta = h.now().replace(microsecond=0) + dt.timedelta(days=40)
    headers = {"task": "orchestrator.start", "id": "t1", "eta": eta.astimezone(BERLIN).isoformat()}
    message = json.dumps({"headers": headers, "body": json.dumps([["noted"], {}, {}])})
    assert start_or_park(h._store, h._settings, message.encode()) is None
    assert h.run("t1").info().starts_at == eta <= dt.datetime.fromtimestamp(h.run("t1").result(), dt.UTC)


def test_each_due_time_starts_one_run_in_its_setters_name(h):
    h.set_schedule("nightly", noted, 7, cron="30 2 * * *", timezone="Asia/Tokyo", by="ana")
    first = h.schedules()[0].next_at
    h.skip_to("nightly"), h.skip_to("nightly")
    assert [(run.id, run.started_by, run.status) for run in runs(h)] == [
        (f"nightly@{first + dt.timedelta(days=n):%Y-%m-%d}T17:30:00Z", "ana", "completed") for n in range(2)
    ]
    assert (h.schedules()[0].latest_run, h.calls(note)) == (runs(h)[-1], [7, 7])
    h.delete_schedule("nightly")
    h.skip(dt.timedelta(days=31))
    assert (h.schedules(), rig.left_by_runs(h)) == ([], [])


def test_after_an_outage_only_the_latest_time_runs_and_setting_it_again_moves_nothing(h):
    h.set_schedule("hourly", noted, every=3600)
    first = h.schedules()[0].next_at
    rig.worker(h).move_clock(5.5 * 3600)
    h.set_schedule("hourly", noted, every=dt.timedelta(hours=1))
    h.skip()
    assert [run.id for run in runs(h)] == [f"hourly@{first + dt.timedelta(hours=4):%FT%TZ}"]
    assert h.schedules()[0].next_at == first + dt.timedelta(hours=5)


def test_overlap(h):
    h.set_schedule("one", asking, every=3600), h.set_schedule("many", asking, every=3600, overlap="allow")
    h.skip(3.5 * 3600)
    assert sorted(run.id.partition("@")[0] for run in runs(h)) == ["many"] * 3 + ["one"]
    assert "is still open" in h.schedules()[1].problem
    with pytest.raises(ConflictError, match="is still open"):
        h.trigger_schedule("one")
    h.run(h.schedules()[1].latest_run.id).cancel()
    h.skip_to("one")
    assert (h.schedules()[1].problem, h.schedules()[1].latest_run.status) == (None, "waiting")


@pytest.mark.parametrize("handed_over", [False, True])
def test_a_trigger_does_not_free_whoever_set_the_schedule_to_approve(h, handed_over):
    h.set_schedule("s", *((starter, {"flow": "asking"}) if handed_over else (asking,)), every=3600, by="Ana")
    run = h.trigger_schedule("s", by="Bo")
    (request,) = (h.run(run.result()) if handed_over else run).wait().requests
    for person in ("ana", "bo"):
        assert request.id in actions.barred(h._store, [request], person)
        with pytest.raises(NotAllowedError, match="started this run"):
            h.answer(request.id, "yes", by=person)
    h.answer(request.id, "yes", by="cy")
    assert h.run(request.run_id).result() == "yes"


def test_a_run_from_a_flow_bars_whoever_chose_the_rows_that_another_retried(h):
    deployment = h._deployment_
    actions.start(deployment.store, deployment.settings, "starter", {"flow": "asking"}, "r", by="olga", barred=["sam"])
    (request,) = h.run(h.run("r").result()).wait().requests
    with pytest.raises(NotAllowedError, match="started this run"):
        h.answer(request.id, "yes", by="sam")


def test_pausing_and_triggering(h):
    h.set_schedule("s", noted, every=3600, by="ana")
    h.pause_schedule("s", by="bo"), h.pause_schedule("s", by="bo")
    h.skip(dt.timedelta(days=1))
    for _ in range(2):
        assert h.trigger_schedule("s", "by-hand", by="cy").wait().status == "completed"
    assert (h.schedules()[0].paused, h.schedules()[0].next_at) == (True, None)
    h.resume_schedule("s", by="bo")
    h.skip()
    log = [(entry.action, entry.by) for entry in h._deployment_.views.audit(newest_first=False).items if entry.subject]
    assert log == [("set_schedule", "ana"), ("pause_schedule", "bo"), ("start", "cy"), ("resume_schedule", "bo")]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either `cron`"),
        ({"cron": "* * * * *", "every": 5}, "either `cron`"),
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "@daily"}, "five fields"),
        ({"cron": "0 0 30 2 *"}, "Bad day-of-month"),
        ({"cron": "0 0 */20 * 1#2"}, "No date matches"),
        ({"every": 0.1}, "at least 1 s"),
        ({"every": "5"}, "seconds or a timedelta"),
        ({"every": 5, "timezone": "Berlin"}, "such as Europe/Berlin"),
        ({"every": 5, "overlap": "queue"}, "'skip' or 'allow'"),
    ],
)
def test_a_wrong_schedule_is_refused_and_the_old_one_stands(h, options, words):
    h.set_schedule("s", noted, every=3600)
    with pytest.raises(WorkflowDataError, match=words):
        h.set_schedule("s", noted, **options)
    assert h.schedules()[0].every == 3600


def test_unknown_names(h):
    h.set_schedule("nightly", noted, every=3600)
    with pytest.raises(NotFoundError, match="Did you mean noted"):
        h.set_schedule("s", "notde", every=5)
    for act in (h.pause_schedule, h.trigger_schedule, h.delete_schedule):
        with pytest.raises(NotFoundError, match="Did you mean nightly"):
            act("nihgtly")


@pytest.mark.parametrize(
    ("cron", "since", "times"),
    [
        ("30 2 * * *", "2030-03-30T12:00Z", ["03-31 01:00", "04-01 00:30"]),
        ("30 2 * * *", "2030-10-26T12:00Z", ["10-27 00:30", "10-28 01:30"]),
        ("*/30 2 * * *", "2030-03-30T12:00Z", ["03-31 01:00", "04-01 00:00"]),
        ("0 * * * *", "2030-10-26T22:30Z", ["10-26 23:00", "10-27 00:00", "10-27 02:00"]),
    ],
)
def test_a_time_that_the_clock_skips_or_repeats_comes_once(cron, since, times):
    timing = Timing.checked(cron, None, "Europe/Berlin")
    found = [timing.first(round(dt.datetime.fromisoformat(since).timestamp() * 1000))]
    while len(found) < len(times):
        found.append(timing.after(found[-1]))
    assert [f"{dt.datetime.fromtimestamp(time / 1000, dt.UTC):%m-%d %H:%M}" for time in found] == times
    assert timing.latest(found[0], found[-1] - 1) == found[-2] and timing.latest(found[0], found[-1]) == found[-1]
