"""Flows for the tests with real workers."""

import asyncio

from orchestrator import automa
from orchestrator.automa import GraphAutoma, worker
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
from tests.support import probe


class Progress(Event):
    done: int


class Receipt(StopEvent):
    paid: list[str]


class Refusal(Exception):
    pass


class Chat(Workflow):
    def __init__(self, questions=1, **options):
        super().__init__(**options)
        self.questions, self.answers = questions, []

    @step
    async def talk(self, ctx: Context, ev: StartEvent | HumanResponseEvent) -> InputRequiredEvent | Receipt:
        if ev.get("nap"):
            await asyncio.sleep(ev.nap)
        if ev.get("response") == "never":
            raise Refusal("not today")
        if isinstance(ev, HumanResponseEvent):
            self.answers.append(ev.response)
        ctx.write_event_to_stream(Progress(done=len(self.answers)))
        if len(self.answers) == self.questions:
            return Receipt(paid=self.answers)
        return InputRequiredEvent(prefix=f"Question {len(self.answers) + 1}?")


class Orders(Workflow):
    @step
    async def begin(self, ev: StartEvent) -> list[Progress]:
        return [Progress(done=n, named=ev.named) for n in range(2)]

    @step
    async def approve(self, ctx: Context, ev: Progress) -> StopEvent:
        ctx.write_event_to_stream(InputRequiredEvent(order=ev.done))
        await ctx.wait_for_event(HumanResponseEvent, requirements={"order": ev.done} if ev.named else None)
        return StopEvent(ev.done)


class Payout(GraphAutoma):
    @worker(is_start=True)
    def approve(self, label):
        return [self.interact_with_human(automa.Event(event_type="approve", data=n)).data for n in range(2)]

    @worker(dependencies=["approve"], is_output=True)
    def pay(self, answers, label):
        probe.hit(label)
        return tuple(answers)


class Connected(GraphAutoma):
    @worker(is_start=True, is_output=True)
    def ask(self, kind, seconds=None):
        return self.request_feedback(automa.Event(event_type=kind, data=20), timeout=seconds).data


class Posting(automa.Worker):
    def __init__(self, times):
        self.times = times

    def run(self):
        for done in range(1, self.times + 1):
            self.post_event(automa.ProgressEvent(event_type="progress", progress=done / self.times))
        answer = self.interact_with_human(automa.Event(data="Go on?")).data
        self.post_event(automa.Event(event_type="done", data=answer))
        return answer


class Assembled(automa.GraphAutoma):
    pass
