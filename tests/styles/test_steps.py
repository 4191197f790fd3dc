"""Routing, joins and shared values in the step style."""

import collections
import threading
import uuid

import pytest
from pydantic import BaseModel, Field

from orchestrator import RetryConfig
from orchestrator.steps import Context, Event, StartEvent, StopEvent, Workflow, step

EFFECTS = []


class Item(Event):
    n: int


class Special(Item):
    pass


class Done(Event):
    n: int


class Group(Event):
    size: int


class Total(Event):
    n: int


class Report(StopEvent):
    text: str


class Echo(Workflow):
    @step
    def only(self, ev: StartEvent) -> StopEvent | Report:
        return Report(text=ev["text"]) if "text" in ev else StopEvent(ev.get("input", "nothing"))


def test_a_plain_stop_gives_its_result_and_a_subclass_comes_whole(h):
    assert h.start(Echo).result() == "nothing"
    assert h.start(Echo, [1, 2]).result() == [1, 2]
    assert h.start(Echo, {"text": "hi"}).result() == {"result": None, "text": "hi"}


class Exact(Workflow):
    @step
    async def begin(self, ev: StartEvent) -> Item | Special:
        return Special(n=1)

    @step
    async def exact(self, ev: Item) -> None:
        EFFECTS.append("exact")

    @step(accept_event_subclasses=True)
    async def wide(self, ev: Item) -> Done:
        return Done(n=ev.n)

    @step
    async def also(self, ev: Special) -> Total:
        return Total(n=10)

    @step
    async def both(self, total: Total, done: Done) -> StopEvent:
        return StopEvent([total.n, done.n])


def test_an_event_goes_to_every_step_of_its_exact_class_and_two_parameters_join(h, effects):
    assert h.start(Exact).result() == [10, 1]
    assert effects == []


class Collecting(Workflow):
    @step
    async def begin(self, ctx: Context, ev: StartEvent) -> Item | Total | None:
        for n in range(ev.count):
            ctx.send_event(Item(n=n))
        ctx.send_event(Total(n=99), step="gather")

    @step(num_workers=2)
    async def work(self, ev: Item) -> Done:
        return Done(n=ev.n)

    @step
    async def gather(self, ctx: Context, ev: Done | Total) -> StopEvent | None:
        EFFECTS.append(ev.n)
        events = ctx.collect_events(ev, [Done] * 5 + [Total])
        return events and StopEvent([event.n for event in events])


def test_six_collected_events_cost_six_executions_and_come_in_listed_order(h, effects):
    assert h.start(Collecting, {"count": 5}).result() == [0, 1, 2, 3, 4, 99]
    assert len(effects) == 6


def test_a_collector_that_never_fills_fails_at_once_and_is_named(h):
    assert "gather still waits for more events" in h.start(Collecting, {"count": 4}).wait().error


class Nested(Workflow):
    @step
    async def groups(self, ev: StartEvent) -> list[Group]:
        return [Group(size=size) for size in ev.sizes]

    @step
    async def items(self, ev: Group) -> list[Item]:
        return [Item(n=n) for n in range(ev.size)]

    @step
    async def work(self, ev: Item) -> Done | None:
        return None if ev.n == 1 else Done(n=1)

    @step
    async def per_group(self, events: list[Done]) -> Total:
        return Total(n=len(events))

    @step
    async def overall(self, events: list[Total]) -> StopEvent:
        return StopEvent(sorted(event.n for event in events))


@pytest.mark.parametrize(("sizes", "counts"), [([6, 0, 3], [0, 2, 5]), ([], [])])
def test_list_joins_nest_and_take_empty_lists_and_dropped_items(h, sizes, counts):
    assert h.start(Nested, {"sizes": sizes}).result() == counts


class Astray(Workflow):
    @step
    async def begin(self, ev: StartEvent) -> StopEvent:
        return {"none": None, "text": "text", "stray": Item(n=1)}[ev.input]


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ("none", "WorkflowRuntimeError: Astray has nothing left to do"),
        ("text", "WorkflowRuntimeError: begin gave a str"),
        ("stray", "WorkflowRuntimeError: In Astray, begin gave Item, but no step takes Item"),
        ("other", "KeyError"),
    ],
)
def test_a_run_that_cannot_go_on_fails_and_never_idles(h, given, error):
    assert h.start(Astray, given).wait().error.startswith(error)


class Flaky(Workflow):
    tries = 0

    @step(retry_policy=RetryConfig(max_attempts=3, initial_delay=3600))
    async def begin(self, ctx: Context, ev: StartEvent) -> Item | None:
        EFFECTS.append(ctx.idempotency_key)
        self.tries += 1
        await ctx.store.set("tries", await ctx.store.get("tries", 0) + 1)
        ctx.send_event(Item(n=len(EFFECTS)))
        if len(EFFECTS) < ev.input:
            raise ConnectionError("not yet")

    @step
    async def end(self, ctx: Context, events: list[Item]) -> StopEvent:
        return StopEvent([[event.n for event in events], self.tries, await ctx.store.get("tries")])


def test_a_failed_attempt_leaves_no_event_and_no_write(h, effects):
    assert h.start(Flaky, 3).result() == [[3], 1, 1]
    assert len(set(effects)) == 1


def test_a_failed_run_can_be_retried(h, effects):
    run = h.start(Flaky, 4)
    assert run.wait().error == "ConnectionError: not yet"
    run.retry()
    assert run.result() == [[4], 1, 1]


class FanOut(Workflow):
    """Every item is in flight at once."""

    def __init__(self):
        super().__init__()
        self.count, self.by_item = 0, {}

    @step
    async def begin(self, ev: StartEvent) -> list[Item]:
        return [Item(n=n, how=ev.input) for n in range(4)]

    @step
    async def work(self, ctx: Context, ev: Item) -> Done:
        EFFECTS.append(ev.n)
        if ev.how == "field":
            self.count += 1
        elif ev.how == "get and set":
            await ctx.store.set("count", await ctx.store.get("count", 0) + 1)
        elif ev.how == "helper":
            await count_up(ctx)
        else:
            self.by_item[ev.n] = ev.n
            await ctx.store.set(f"items.n{ev.n}", ev.n)
            await ctx.store.set("last", ev.n)
        return Done(n=ev.n)

    @step
    async def end(self, ctx: Context, events: list[Done]) -> StopEvent:
        return StopEvent(dict(await ctx.store.get_state()) | {"self": len(self.by_item)})


async def count_up(ctx):
    async with ctx.store.edit_state() as state:
        state["count"] = state.get("count", 0) + 1


@pytest.mark.parametrize(("how", "what"), [("field", "self.count"), ("get and set", "store.count")])
def test_an_update_is_never_lost_in_silence(h, how, what):
    error = h.start(FanOut, how).wait().error
    assert f"both changed {what}" in error
    assert "num_workers=1" in error


def test_disjoint_and_blind_writes_merge(h):
    output = h.start(FanOut, "apart").result()
    assert output == {"items": {"n0": 0, "n1": 1, "n2": 2, "n3": 3}, "last": output["last"], "self": 4}


def test_edit_state_in_a_helper_loses_nothing(h):
    assert h.start(FanOut, "helper").result()["count"] == 4


class Tally(BaseModel):
    count: int = Field(default=0, le=5)
    seen: dict[str, int] = {"first": -1}


class Typed(Workflow):
    @step
    async def begin(self, ev: StartEvent) -> list[Item]:
        return [Item(n=n) for n in range(ev.input)]

    @step
    async def one(self, ctx: Context[Tally], ev: Item) -> Done:
        EFFECTS.append(ev.n)
        async with ctx.store.edit_state() as state:
            state.count += 1
        return Done(n=ev.n)

    @step
    async def other(self, ctx: Context[Tally], ev: Item) -> Done:
        async with ctx.store.edit_state() as state:
            state.count += 1
            state.seen[str(ev.n)] = ev.n
        return Done(n=ev.n)

    @step
    async def end(self, ctx: Context[Tally], events: list[Done]) -> StopEvent:
        with pytest.raises(ValueError, match="has nothing at"):
            await ctx.store.get("seen.absent")
        return StopEvent(await ctx.store.get_state())


def test_a_typed_store_is_edited_one_step_at_a_time_and_checked(h, effects):
    assert h.start(Typed, 2).result() == {"count": 4, "seen": {"first": -1, "0": 0, "1": 1}}
    assert effects == [0, 1]
    assert "count: Input should be less than or equal to 5" in h.start(Typed, 3).wait().error


class Fields(Workflow):
    seen = []  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.token, self.lock, self.words, self.cache = uuid.uuid4(), threading.Lock(), collections.Counter(), None

    @step
    async def begin(self, ev: StartEvent | Item) -> Item | StopEvent:
        with self.lock:
            self.seen.append(self.token)
        self.words[f"word{len(self.seen) % 2}"] += 1
        self.cache = self.cache or threading.Event()
        return Item(n=0) if len(self.seen) < 3 else StopEvent([len(self.seen), len(set(self.seen)), self.words])


def test_attributes_belong_to_one_run_and_clients_are_built_again(h):
    for _ in range(2):
        info = h.start(Fields).wait()
        assert info.output == [3, 1, {"word1": 2, "word0": 1}]
        assert "set self.cache to a Event, which is not saved" in info.warnings[0]
    assert Fields.seen == []


class Hoarding(Workflow):
    held = ()

    def __init__(self):
        self.held = [1]

    @step
    async def begin(self, ev: StartEvent) -> StopEvent:
        self.held.append("x" * 2**20 if ev.input == "large" else object())
        return StopEvent()


def test_what_cannot_be_kept_is_refused(h):
    assert "self.held, as begin left it, cannot be stored" in h.start(Hoarding, "object").wait().error
    assert "ORCHESTRATOR_MAX_STATE_BYTES" in h.start(Hoarding, "large").wait().error


class Wide(Workflow):
    @step
    async def begin(self, ev: StartEvent) -> list[Item]:
        return [Item(n=n) for n in range(9)]

    @step(num_workers=3)
    async def work(self, ctx: Context, ev: Item) -> Done:
        await ctx.store.set(f"done.n{ev.n}", True)
        return Done(n=ev.n + 1 - (len(await ctx.store.get("done")) - 1))

    @step
    async def end(self, events: list[Done]) -> StopEvent:
        return StopEvent(max(event.n for event in events))


def test_num_workers_caps_what_is_in_flight(h):
    assert h.start(Wide).result() == 3


class Stamped(StartEvent):
    name: str
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Greeting(Workflow):
    @step
    async def begin(self, ev: Stamped) -> StopEvent:
        return StopEvent(f"Hello, {ev.name}")


def test_a_start_event_is_checked_and_its_made_up_defaults_replay(h):
    assert h.start(Greeting, {"name": "Ana"}).result() == h.start(Greeting, "Ana").result() == "Hello, Ana"
    assert "name: Field required" in h.start(Greeting, {}).wait().error
