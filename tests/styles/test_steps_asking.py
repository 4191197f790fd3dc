"""Asking people in the step style."""

import pytest
from pydantic import field_validator

from orchestrator import ConflictError, InvalidAnswerError, RetryConfig, node
from orchestrator.steps import (
    Context,
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)

EFFECTS = []


class Item(Event):
    n: int


class Done(Event):
    n: int


class Verdict(HumanResponseEvent):
    approve: bool
    note: str = ""

    @field_validator("note")
    @classmethod
    def _polite(cls, note):
        if note == "rude":
            raise ValueError("be polite")
        return note


class Plain(Workflow):
    asked = 0

    def __init__(self):
        super().__init__(timeout=10)

    @step
    async def ask(self, ev: StartEvent) -> InputRequiredEvent:
        self.asked += 1
        return InputRequiredEvent(prefix="Your name?", order=7)

    @step
    async def greet(self, ev: HumanResponseEvent) -> StopEvent:
        return StopEvent([ev.response, self.asked])


@pytest.mark.parametrize("answer", ["Ana", {"response": "Ana"}])
def test_a_question_outlasts_the_timeout_and_a_restart_with_its_counter(h, answer):
    run = h.start(Plain)
    (request,) = run.wait().requests
    assert (request.message, request.payload["order"]) == ("Your name?", 7)
    h.skip(30 * 86400)
    h.deploy()
    h.answer(request.id, answer, by="ana")
    assert run.result() == ["Ana", 1]


class Slow(Workflow):
    def __init__(self):
        super().__init__(timeout=10)

    @step(retry_policy=RetryConfig(initial_delay=60, jitter=0))
    async def work(self, ev: StartEvent) -> StopEvent:
        raise ConnectionError


def test_the_timeout_counts_work(h):
    assert h.start(Slow).wait().error == "NodeTimeoutError: Slow did not finish within its timeout of 10 s"


class Second(HumanResponseEvent):
    sure: bool


class AskFinance(InputRequiredEvent):
    request_options = {"response_schema": Verdict, "roles": ["finance"]}  # noqa: RUF012


class AskAgain(InputRequiredEvent):
    request_options = {"response_schema": Second, "timeout": 60, "default": {"sure": False}}  # noqa: RUF012


class TwoKinds(Workflow):
    @step
    async def first(self, ev: StartEvent) -> AskFinance:
        return AskFinance()

    @step
    async def second(self, ev: Verdict) -> AskAgain:
        return AskAgain()

    @step
    async def end(self, ev: Second) -> StopEvent:
        return StopEvent(ev.sure)


def test_each_question_takes_only_its_own_answer_with_roles_validators_and_defaults(h):
    run = h.start(TwoKinds)
    (request,) = run.wait().requests
    assert request.roles == ["finance"]
    with pytest.raises(InvalidAnswerError):
        h.answer(request.id, {"sure": True})
    h.answer(request.id, {"approve": True, "note": "rude"})
    assert "be polite" in run.wait().requests[0].reason
    h.answer(request.id, {"approve": True})
    run.wait()
    h.skip(61)
    assert run.result() is False


class Waiters(Workflow):
    @step
    async def begin(self, ev: StartEvent) -> list[Item]:
        return [Item(n=n) for n in range(3)]

    @step(num_workers=1)
    async def approve(self, ctx: Context, ev: Item) -> Done:
        await ctx.wait_for_event(HumanResponseEvent)
        EFFECTS.append(ev.n)
        return Done(n=ev.n)

    @step
    async def end(self, events: list[Done]) -> StopEvent:
        return StopEvent([event.n for event in events])


def test_one_answer_releases_one_waiter_and_a_waiter_gives_up_its_place(h, effects):
    run = h.start(Waiters)
    first, second, third = run.wait().requests
    h.answer(second.id, "yes", by="ana")
    h.answer(second.id, "yes", by="ana")
    with pytest.raises(ConflictError):
        h.answer(second.id, "yes", by="ben")
    assert [request.id for request in run.wait().requests] == [first.id, third.id]
    assert effects == [1]
    h.will_answer("yes", times=None)
    assert run.result() == [1, 0, 2]


@node
def reserve(node_input: str) -> str:
    EFFECTS.append("reserve")
    return node_input.upper()


class Twice(Workflow):
    @step
    async def begin(self, ctx: Context, ev: StartEvent) -> Done | Item:
        EFFECTS.append(ctx.idempotency_key)
        if not await ctx.store.get("mailed", False):
            EFFECTS.append("mail")
            await ctx.store.set("mailed", True)
        ctx.send_event(Item(n=1))
        seat = await ctx.run_node(reserve, "a1")
        one = await ctx.wait_for_event(HumanResponseEvent)
        two = await ctx.wait_for_event(HumanResponseEvent)
        return Done(n=0, answers=[seat, one.response, two.response])

    @step
    async def note(self, ev: Item) -> None:
        EFFECTS.append("note")

    @step
    async def end(self, ev: Done) -> StopEvent:
        return StopEvent(ev.answers)


def test_a_second_wait_needs_its_own_answer_and_what_came_before_happens_once(h, effects):
    run = h.start(Twice)
    h.will_answer("one")
    assert run.wait().status == "waiting"
    h.will_answer("two")
    assert run.result() == ["A1", "one", "two"]
    assert [effects.count(each) for each in ("reserve", "note")] == [1, 1]
    assert len(set(effects) - {"mail", "reserve", "note"}) == 1


class Guarded(Workflow):
    @step
    async def begin(self, ctx: Context, ev: StartEvent) -> StopEvent:
        if not await ctx.store.get("mailed", False):
            EFFECTS.append("mail")
            await ctx.store.set("mailed", True)
        try:
            answer = await ctx.wait_for_event(Verdict, requirements={"order": 7}, timeout=60)
        except {"Exception": Exception, "BaseException": BaseException, "nothing": ()}[ev.input]:
            ctx.send_event(StopEvent("unapproved"))
            return StopEvent("unapproved")
        return StopEvent([answer.approve, answer.order])


@pytest.mark.parametrize("caught", ["Exception", "BaseException"])
def test_catching_cannot_swallow_the_pause_and_a_write_before_it_is_kept(h, effects, caught):
    run = h.start(Guarded, caught)
    assert run.wait().status == "waiting"
    h.will_answer({"approve": True})
    assert run.result() == [True, 7]
    assert effects == ["mail"]


def test_requirements_and_validators_hold(h):
    run = h.start(Guarded, "nothing")
    (request,) = run.wait().requests
    with pytest.raises(InvalidAnswerError, match="order must be 7"):
        h.answer(request.id, {"approve": True, "order": 8})
    h.answer(request.id, {"approve": True, "note": "rude"})
    assert "be polite" in run.wait().requests[0].message
    h.answer(request.id, {"approve": False})
    assert run.result() == [False, 7]


def test_expiry_raises_timeout_error_and_a_retry_asks_again(h):
    caught, failed = h.start(Guarded, "Exception"), h.start(Guarded, "nothing")
    caught.wait(), failed.wait()
    h.skip(61)
    assert caught.result() == "unapproved"
    assert failed.wait().error.startswith("TimeoutError: Nobody answered")
    failed.retry()
    h.will_answer({"approve": True})
    assert failed.result() == [True, 7]


class CollectThenAsk(Workflow):
    @step
    async def begin(self, ev: StartEvent) -> list[Item]:
        return [Item(n=1), Item(n=2)]

    @step
    async def gather(self, ctx: Context, ev: Item) -> StopEvent | None:
        if events := ctx.collect_events(ev, [Item, Item]):
            await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(asked=len(events)))
            return StopEvent([event.n for event in events])


def test_collected_events_survive_a_question(h):
    h.will_answer("yes")
    assert h.start(CollectThenAsk).result() == [1, 2]


class Race(Workflow):
    @step
    async def ask(self, ctx: Context, ev: StartEvent) -> StopEvent:
        return StopEvent((await ctx.wait_for_event(HumanResponseEvent)).response)

    @step
    async def other(self, ctx: Context, ev: StartEvent) -> StopEvent:
        return StopEvent((await ctx.wait_for_event(Second)).sure)


def test_the_first_stop_ends_the_run_and_withdraws_other_questions(h):
    run = h.start(Race)
    first, second = run.wait().requests
    h.answer(first.id, "first")
    assert run.result() == "first"
    with pytest.raises(ConflictError, match="closed"):
        h.answer(second.id, {"sure": True})
