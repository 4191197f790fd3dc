"""What steps leave on `self` and in the store arrives as they left it, in their own run only."""

from pydantic import BaseModel

from orchestrator import Sensitive
from orchestrator.client.views import Views
from orchestrator.steps import Context, Event, StartEvent, StopEvent, Workflow, step


class Ready(Event):
    pass


class Done(Event):
    pass


class Offers(Workflow):
    @step
    async def begin(self, ctx: Context, ev: StartEvent) -> Ready:
        await ctx.store.set("offer", {"payee": "old", "cents": 100})
        self.bids, self.on_self = {"dear": 900, "cheap": 100}, ev.input
        return Ready()

    @step
    async def one(self, ctx: Context, ev: Ready) -> Done:
        await ctx.store.set("offer", {"payee": "ana", "cents": 100})
        self.bids["dear"] = self.bids.pop("dear")
        return Done()

    @step
    async def two(self, ctx: Context, ev: Ready) -> Done:
        await ctx.store.set("offer", {"payee": "old", "cents": 9000})
        if self.on_self:
            self.bids = {"dear": 900, "cheap": 100, "late": 1}
        return Done()

    @step
    async def end(self, ctx: Context, events: list[Done]) -> StopEvent:
        return StopEvent([await ctx.store.get("offer"), list(self.bids)])


def test_a_dict_that_is_set_or_reordered_is_not_merged_with_another(h):
    assert h.start(Offers, False).result() == [{"payee": "old", "cents": 9000}, ["cheap", "dear"]]
    assert "both changed self.bids," in h.start(Offers, True).wait().error


class Card(BaseModel):
    number: Sensitive[int] = 0


class Tally(BaseModel):
    runs: int = 0


class Keeps(Workflow):
    tally = Tally()

    @step
    async def begin(self, ctx: Context[Card], ev: StartEvent) -> Ready:
        await ctx.store.set("number", 4111111111111111)
        self.tally.runs += 1
        return Ready()

    @step
    async def end(self, ctx: Context[Card], ev: Ready) -> StopEvent:
        return StopEvent([self.tally.runs, await ctx.store.get("number") % 10_000])


def test_a_model_on_the_class_is_each_runs_own_and_a_sensitive_field_stays_masked(h):
    runs = [h.start(Keeps) for _ in range(2)]
    assert [run.result() for run in runs] == [[1, 1111]] * 2
    shown = repr(Views(h._store, masked=True).children(runs[0].id, longest=10_000))
    assert "'number'" in shown and "4111111111111111" not in shown
