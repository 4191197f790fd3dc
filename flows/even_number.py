"""The step style: branch by event type, loop back, and count the rounds on `self`."""

from pydantic import BaseModel

from orchestrator.steps import Event, StartEvent, StopEvent, Workflow, step

MAX_ROUNDS = 5


class NumberGiven(StartEvent):
    input_number: int


class NextNumber(Event):
    number: int


class Even(Event):
    number: int


class Odd(Event):
    number: int


class Search(BaseModel):
    found: bool
    number: int
    rounds: int


class EvenNumber(Workflow):
    """Looks for an even number, going from an odd n to (3n + 1) / 2, and gives up after five rounds."""

    loop_count = 0

    @step
    async def check(self, ev: NumberGiven | NextNumber) -> Even | Odd:
        self.loop_count += 1
        number = ev.input_number if isinstance(ev, NumberGiven) else ev.number
        return Odd(number=number) if number % 2 else Even(number=number)

    @step
    async def on_even(self, ev: Even) -> StopEvent:
        return StopEvent(result=Search(found=True, number=ev.number, rounds=self.loop_count))

    @step
    async def on_odd(self, ev: Odd) -> NextNumber | StopEvent:
        if self.loop_count >= MAX_ROUNDS:
            return StopEvent(result=Search(found=False, number=ev.number, rounds=self.loop_count))
        return NextNumber(number=(3 * ev.number + 1) // 2)
