"""Answers, as a client gives them."""

import asyncio
import datetime as dt
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from orchestrator import (
    START,
    ConflictError,
    InvalidAnswerError,
    NotAllowedError,
    NotFoundError,
    RequestInput,
    Workflow,
    node,
)


class Verdict(BaseModel):
    cents: int = Field(gt=0)
    action: Literal["pay", "deny"] = "pay"
    day: dt.date | None = None
    lines: list[int] = []

    @field_validator("cents")
    @classmethod
    def whole_units(cls, cents):
        if cents % 100:
            raise ValueError("only whole units")
        return cents


def ask_verdict():
    return RequestInput(message="how much?", payload={"day": dt.date(2026, 2, 3)}, response_schema=Verdict)


def record(node_input):
    pass


verdicts = Workflow(name="verdicts", edges=[(START, ask_verdict, record)])


def only_request(run):
    (request,) = run.wait().requests
    return request


def test_a_request_shows_its_payload_and_schema(h):
    request = only_request(h.start(verdicts))
    assert request.payload == {"day": "2026-02-03"}
    assert request.response_schema == Verdict.model_json_schema()


def test_a_bad_answer_changes_nothing_and_a_later_good_one_counts(h):
    request = only_request(run := h.start(verdicts))
    bad = [{"cents": 0}, {"cents": "many"}, {"action": "keep"}, {"day": "2026-13-01"}, {"lines": ["x"]}]
    for fields in bad:
        with pytest.raises(InvalidAnswerError, match=next(iter(fields))):
            h.answer(request.id, {"cents": 100} | fields)
    with pytest.raises(InvalidAnswerError, match="cents is required"):
        h.answer(request.id, {})
    with pytest.raises(NotFoundError):
        h.answer("unknown", {"cents": 100})
    assert only_request(run) == request
    h.answer(request.id, {"cents": "200", "day": "2026-02-03"})
    assert run.wait().status == "completed"
    assert h.calls(record) == [Verdict(cents=200, day=dt.date(2026, 2, 3))]


def test_a_python_validator_opens_the_request_again_with_its_reason(h):
    request = only_request(run := h.start(verdicts))
    h.answer(request.id, {"cents": 150})
    again = only_request(run)
    assert again.id == request.id
    assert "only whole units" in again.reason
    h.answer(request.id, {"cents": 100})
    assert run.wait().status == "completed"
    assert h.calls(record) == [Verdict(cents=100)]


def test_a_second_answer_is_refused_and_runs_nothing(h):
    request = only_request(run := h.start(verdicts))
    h.answer(request.id, {"cents": 100}, by="ana")
    run.wait()
    with pytest.raises(ConflictError, match="already answered by ana"):
        h.answer(request.id, {"cents": 200}, by="bo")
    run.wait()
    assert h.calls(record) == [Verdict(cents=100)]


class Amounts(BaseModel):
    total: Decimal = Field(gt=0, le=500, multiple_of=Decimal("0.01"))
    tip: Decimal | None = Field(default=None, le=5)


def ask_amounts():
    return RequestInput(response_schema=Amounts)


amounts = Workflow(name="amounts", edges=[(START, ask_amounts, record)])


def test_a_decimals_limits_hold_for_text_too(h):
    request = only_request(run := h.start(amounts))
    for fields, reason in [
        ({"total": "900"}, "at most 500"),
        ({"total": 900}, "at most 500"),
        ({"total": "-0.01"}, "greater than 0"),
        ({"total": "abc"}, "must be a number"),
        ({"total": "NaN"}, "must be a number"),
        ({"total": "1", "tip": "5.01"}, "at most 5"),
    ]:
        with pytest.raises(InvalidAnswerError, match=reason):
            h.answer(request.id, fields)
    h.answer(request.id, {"total": "0.07", "tip": "1.10"})
    assert run.wait().status == "completed"
    assert repr(h.calls(record)) == "[Amounts(total=Decimal('0.07'), tip=Decimal('1.10'))]"


def ask(node_input):
    return RequestInput(**node_input)


async def ask_all(ctx, node_input):
    return await asyncio.gather(*(ctx.run_node(ask, fields) for fields in node_input))


asking = Workflow(name="asking", edges=[(START, ask_all)])


def test_a_request_with_a_timeout_takes_its_default_or_fails(h):
    defaulted = h.start(asking, [{"timeout": dt.timedelta(days=1), "default": False}])
    failing = h.start(asking, [{"timeout": 86400}])
    h.skip(86000)
    assert [run.wait().status for run in (defaulted, failing)] == ["waiting", "waiting"]
    h.skip(500)
    assert defaulted.result() == [False]
    assert failing.wait().error.startswith("NodeTimeoutError: Nobody answered")


def test_a_request_says_who_may_answer(h):
    fields = {"roles": ["finance"], "policy_version": 3, "exclude_starter": True, "separate": "pair"}
    first, second = (run := h.start(asking, [fields, fields], by="ana")).wait().requests
    assert (first.roles, first.policy_version) == (["finance"], "3")
    with pytest.raises(NotAllowedError, match="started this run"):
        h.answer(first.id, True, by="ana")
    h.answer(first.id, True, by="bo")
    with pytest.raises(NotAllowedError, match="linked request"):
        h.answer(second.id, True, by="bo")
    h.answer(second.id, True, by="cy")
    assert run.result() == [True, True]


@node(require_confirmation=True)
def pay(order, cents: int):
    return cents


def set_cents(ctx, node_input):
    ctx.state["cents"] = node_input


confirming = Workflow(name="confirming", edges=[(START, pay)])
repricing = Workflow(name="repricing", edges=[(START, set_cents)])


def test_a_confirmation_shows_the_arguments_and_takes_only_a_boolean(h):
    request = only_request(run := h.start(confirming, "O-1", state={"cents": "10"}))
    assert (request.message, request.payload) == ("Run pay?", {"order": "O-1", "cents": 10})
    for answer in (True, {}, {"confirmed": "perhaps"}, {"confirmed": None}):
        with pytest.raises(InvalidAnswerError):
            h.answer(request.id, answer)
    h.answer(request.id, {"confirmed": "false"})
    assert list(run.result()) == ["error"]
    assert h.calls(pay) == []


def test_a_confirmation_is_asked_again_if_state_has_changed_its_arguments(h):
    request = only_request(run := h.start(confirming, "O-1", state={"cents": 10}, session_id="s"))
    h.start(repricing, 9000, session_id="s").result()
    h.answer(request.id, {"confirmed": True})
    again = only_request(run)
    assert (again.payload["cents"], h.calls(pay)) == (9000, [])
    h.answer(again.id, {"confirmed": True})
    assert run.result() == 9000


@node(timeout=60)
async def patient(ctx, node_input):
    await ctx.run_node(ask, {})
    await ctx.sleep(node_input)
    return "in time"


timed = Workflow(name="timed", edges=[(START, patient)])


@pytest.mark.parametrize(("seconds", "status"), [(10, "completed"), (100, "failed")])
def test_a_parents_timeout_stands_still_only_while_it_waits_for_a_person(h, seconds, status):
    request = only_request(run := h.start(timed, seconds))
    h.skip(dt.timedelta(days=3))
    h.answer(request.id, "yes")
    assert run.wait().status == status


async def impatient(ctx):
    try:
        return await asyncio.wait_for(ctx.run_node(ask, {}), 3600)
    except TimeoutError:
        return "nobody came"


deadline = Workflow(name="deadline", edges=[(START, impatient)])


def test_cancelling_a_child_closes_its_request(h):
    request = only_request(run := h.start(deadline))
    h.skip(3601)
    assert run.result() == "nobody came"
    with pytest.raises(ConflictError, match="closed"):
        h.answer(request.id, "late")
