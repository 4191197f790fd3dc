"""A step that runs again, after an answer or for a lock, mixes up no answers and pays under no new key."""

import asyncio
import contextlib

import pytest
from pydantic import SecretStr, field_validator

from orchestrator import ConflictError
from orchestrator.steps import Context, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent, Workflow, step

EFFECTS = []
OUTAGE = []


def pay(ctx, cents: int):
    EFFECTS.append((cents, ctx.idempotency_key))
    return "paid"


def echo(node_input):
    if node_input in OUTAGE:
        raise ConnectionError("down")
    return node_input


async def pay_and_linger(ctx, cents: int):
    await ctx.run_node(pay, cents, run_id="order")
    await ctx.sleep(60)


async def ask(ctx, text="Go?"):
    return (await ctx.wait_for_event(HumanResponseEvent, InputRequiredEvent(prefix=text))).response


class Script(Workflow):
    """Its one step is the function of this module that the input names."""

    passes = 0
    done = []  # noqa: RUF012

    @step
    async def go(self, ctx: Context, ev: StartEvent) -> StopEvent:
        self.passes += 1
        return StopEvent(await globals()[ev.input](self, ctx))


async def book_in_a_helper(flow, ctx):
    EFFECTS.append(ctx.idempotency_key)
    await ctx.run_node(pay, 900)
    async with ctx.store.edit_state() as state:
        state["paid"] = True


def test_starting_over_for_a_lock_keeps_the_key_and_the_children(h, effects):
    h.start(Script, "book_in_a_helper").result()
    assert (effects[-1], len(h.calls(pay))) == (effects[0], 1)


async def skip_the_decided(flow, ctx):
    for cents in (10, 9000, 20):
        if cents not in flow.done:
            if await ask(ctx, f"Pay {cents}?"):
                EFFECTS.append(cents)
            flow.done.append(cents)


def test_an_answer_counts_only_for_its_own_question_when_a_guard_skips_others(h, effects):
    for cents in (10, 9000, 20):
        h.will_answer(cents < 100, to=f"Pay {cents}?")
    info = h.start(Script, "skip_the_decided").wait()
    assert (info.status, info.warnings, effects) == ("completed", [], [10, 20])


async def count_equal_questions(flow, ctx):
    while len(flow.done) < 3:
        flow.done.append(await ask(ctx))


def test_equal_questions_that_a_guard_might_skip_are_refused(h):
    h.will_answer(True, times=None)
    assert "asks the same question twice" in h.start(Script, "count_equal_questions").wait().error


async def raise_the_amount(flow, ctx):
    return await ask(ctx, f"Pay {min(flow.passes, 2)}?")


async def raise_it_for_ever(flow, ctx):
    return await ask(ctx, f"Pay {flow.passes}?")


def test_a_question_that_has_changed_is_asked_again_but_not_for_ever(h):
    h.will_answer(True, to="Pay 1?", times=None)
    h.will_answer(False, to="Pay 2?", times=None)
    info = h.start(Script, "raise_the_amount").wait()
    assert info.output is False and "the answer was not used" in info.warnings[0]
    assert "another question each time" in h.start(Script, "raise_it_for_ever").wait().error


async def same_run_id_after_the_answer(flow, ctx):
    await ctx.run_node(pay, 900, run_id="order")
    await ask(ctx)
    await ctx.run_node(pay, 900, run_id="order")


async def beside_a_question_in_a_task_group(flow, ctx):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.run_node(pay_and_linger, 900))
        group.create_task(ask(ctx))


async def in_the_background(flow, ctx):
    payment = asyncio.create_task(ctx.run_node(pay, 900))
    await ask(ctx)
    await payment


async def given_up_before_the_question(flow, ctx):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(ctx.run_node(pay_and_linger, 900), 30)
    await ask(ctx)


@pytest.mark.parametrize(
    "script",
    [same_run_id_after_the_answer, beside_a_question_in_a_task_group, in_the_background, given_up_before_the_question],
)
def test_a_child_pays_once(h, effects, script):
    h.will_answer(True)
    assert (h.start(Script, script.__name__).wait().status, len(effects)) == ("completed", 1)


async def another_amount_under_one_run_id(flow, ctx):
    await ctx.run_node(pay, 900 + flow.passes, run_id="order")
    await ask(ctx)


def test_a_run_id_is_held_to_its_input_across_a_question(h, effects):
    h.will_answer(True)
    assert "run_id 'order' was already used" in h.start(Script, "another_amount_under_one_run_id").wait().error
    assert len(effects) == 1


async def gathered_with_a_question(flow, ctx):
    return await asyncio.gather(ctx.run_node(echo, "bank"), ask(ctx))


def test_a_child_that_fails_beside_a_question_can_be_retried(h):
    OUTAGE[:] = ["bank"]
    run = h.start(Script, "gathered_with_a_question")
    assert run.wait().error == "ConnectionError: down"
    OUTAGE.clear()
    run.retry()
    h.will_answer("yes")
    assert run.result() == ["bank", "yes"]


class Terms(HumanResponseEvent):
    cents: int
    code: SecretStr

    @field_validator("cents")
    @classmethod
    def _from_dollars(cls, dollars):
        return dollars * 100


async def typed(flow, ctx):
    answers = [await ctx.wait_for_event(Terms), await ctx.wait_for_event(Terms, requirements={"order": 7})]
    return [(answer.cents, answer.code.get_secret_value() == "4711") for answer in answers]


def test_an_answer_is_validated_once_and_keeps_its_secrets(h):
    h.will_answer({"cents": 5, "code": SecretStr("4711")}, times=2)
    assert h.start(Script, "typed").result() == [[500, True]] * 2


async def two_payments(flow, ctx):
    return [await ask(ctx, "Pay 10?"), await ask(ctx, "Pay 9000?")]


def test_a_context_saved_before_its_question_opens_answers_only_that_question(h, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_REDIS_URL", h.redis_url)
    run = h.start(Script, "two_payments")
    saved = Context.from_dict(Script(), {"run_id": run.id}).to_dict()
    for _ in range(2):
        run.wait()
        Context.from_dict(Script(), saved).send_event(HumanResponseEvent(response="yes"), by="ana")
    assert [request.message for request in run.wait().requests] == ["Pay 9000?"]
    with pytest.raises(ConflictError):
        Context.from_dict(Script(), saved).send_event(HumanResponseEvent(response="no"), by="ana")
    resumed = Context.from_dict(Script(), saved)
    for response in ("yes", "no"):
        resumed.send_event(HumanResponseEvent(response=response), by="ana")
    assert run.result() == ["yes", "no"]


def test_options_given_as_a_field_are_refused():
    with pytest.raises(ValueError, match="subclass of InputRequiredEvent"):
        InputRequiredEvent(prefix="Pay?", request_options={"roles": ["finance"]})
