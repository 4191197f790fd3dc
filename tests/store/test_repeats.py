"""A change from outside takes effect once, whatever happens to its reply."""

import datetime as dt

import pytest

from orchestrator import (
    START,
    Client,
    ConflictError,
    Context,
    RequestInput,
    UnavailableError,
    Workflow,
    WorkflowDataError,
    node,
)
from orchestrator.client import actions
from orchestrator.client.views import Views
from orchestrator.store import repeats
from orchestrator.testing import Harness
from tests.faults import rig
from tests.support.lossy import LossyRelay


@node(rerun_on_resume=True)
def instalments(ctx: Context):
    ctx.state["paid"] = paid = ctx.state.get("paid", 0) + ("ok" in ctx.resume_inputs)
    return RequestInput(interrupt_id="ok", message=f"Pay instalment {paid + 1}?") if paid < 3 else paid


def decline():
    raise ValueError("declined")


plan = Workflow(name="plan", edges=[(START, instalments)])
failing = Workflow(name="failing", edges=[(START, decline)])


@pytest.fixture
def h():
    with Harness(__name__) as harness:
        yield harness


@pytest.fixture
def relay(h):
    with LossyRelay(h._store.url) as relay:
        yield relay


@pytest.fixture
def far(relay, monkeypatch):
    """A client that has not reached Redis yet, as a command's has not."""
    monkeypatch.setattr("orchestrator.store.address.REPLY_SECONDS", 1)
    with Client(relay.url) as client:
        yield client


def work(h):
    rig.drain(rig.worker(h))


def asked(run):
    return [request.message for request in run.wait().requests]


def audited(h, run):
    return [entry.action for entry in Views(h._store, False).audit(run.id, newest_first=False).items]


@pytest.mark.parametrize("silently", [False, True])
def test_an_answer_whose_reply_is_lost_does_not_settle_the_next_question(h, relay, far, silently):
    run = h.start(plan)
    (request,) = run.wait().requests
    relay.lose(b"go-ahead", lambda: work(h), silently)
    far.answer(request.id, "go-ahead", by="ana")
    assert (relay.lost, asked(run), audited(h, run)) == (1, ["Pay instalment 2?"], ["start", "answer"])


def test_a_retry_whose_reply_is_lost_retries_once_though_another_came_between(h, relay, far):
    run = h.start(failing)
    assert run.wait().status == "failed"
    relay.lose(b"ana", lambda: (work(h), run.retry(), work(h)))
    far.run(run.id).retry(by="ana")
    assert (relay.lost, run.wait().status, audited(h, run).count("retry")) == (1, "failed", 2)


def test_a_start_whose_reply_is_lost_says_that_it_made_the_run(h, relay, far):
    deployment = far._deployment_
    relay.lose(b"first", silently=True)
    assert actions.start(deployment.store, deployment.settings, "plan", None, "first") and relay.lost == 1
    assert not actions.start(deployment.store, deployment.settings, "plan", None, "first")


def test_a_change_that_is_never_confirmed_says_so_and_is_not_made_anew(h, relay, far, monkeypatch):
    monkeypatch.setattr(repeats, "PATIENCE_SECONDS", 0.3)
    run = h.start(plan)
    (request,) = run.wait().requests
    far.requests()
    relay.lose(b"go-ahead", lambda: work(h), times=10**6)
    with pytest.raises(UnavailableError, match="may or may not have taken effect"):
        far.answer(request.id, "go-ahead")
    assert relay.lost > 1 and asked(run) == ["Pay instalment 2?"]


@pytest.mark.parametrize("command", [b"HMGET", b"scopes"])
def test_one_silent_reply_to_a_read_is_made_good_and_more_are_called_silence(h, relay, far, command):
    run, views = h.start(plan), Views(far._deployment_.store, False)
    relay.lose(command, silently=True)
    assert views.info(run.id).flow == "plan" and relay.lost == 1
    relay.lose(command, silently=True, times=2)
    with pytest.raises(UnavailableError, match="gave no reply within"):
        views.info(run.id)


def test_a_request_that_was_read_settles_that_asking_only(h, far):
    run = h.start(plan)
    (first,) = run.wait().requests
    far.answer(first, "yes", by="ana")
    far.answer(first, "yes", by="ana")
    (second,) = run.wait().requests
    for stale in (lambda: far.answer(first, "yes"), lambda: far.answer(first.id, "yes", opened_at=first.opened_at)):
        with pytest.raises(ConflictError, match="opened again"):
            stale()
    far.answer(second.id, "yes", by="ana", opened_at=second.opened_at)
    with pytest.raises(ConflictError, match="opened again"):
        far.answer(first, "yes", by="ana")
    assert asked(run) == ["Pay instalment 3?"]


@pytest.mark.parametrize("opened_at", ["2030-01-01T00:00:00Z", dt.datetime(2030, 1, 1), 0])
def test_opened_at_must_be_a_time_with_a_zone(h, far, opened_at):
    (request,) = h.start(plan).wait().requests
    with pytest.raises(WorkflowDataError, match="opened_at must be"):
        far.answer(request.id, "yes", opened_at=opened_at)
