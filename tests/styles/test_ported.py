"""What flows from LlamaIndex and Bridgic use beside steps and workers."""

import asyncio
import json
from typing import Annotated

import httpx
import pytest
from pydantic import BaseModel, ValidationError

from orchestrator import steps
from orchestrator.automa import AutomaDeclarationError, GraphAutoma, InOrder, System, Worker, worker
from orchestrator.steps import (
    Event,
    Resource,
    ResourceConfig,
    StartEvent,
    StopEvent,
    Workflow,
    WorkflowValidationError,
    retry_policy,
    step,
)

EFFECTS = []


class Fails(StartEvent):
    error: str


class Retried(Workflow):
    @step(
        retry_policy=retry_policy(
            retry=steps.retry_if_exception_type(ConnectionError) | steps.retry_if_exception_message(match="busy"),
            wait=steps.wait_exponential(multiplier=1000, max=10_000),
            stop=steps.stop_after_attempt(9) | steps.stop_before_delay(5000),
        )
    )
    async def call(self, ev: Fails) -> StopEvent:
        EFFECTS.append(ev.error)
        raise ConnectionError if ev.error == "down" else ValueError(ev.error)


class Broken:
    def next(self, elapsed_time, attempts, error):
        return 0 if attempts == 1 else 1 / 0


class RetriedBadly(Workflow):
    @step(retry_policy=Broken())
    async def call(self, ev: StartEvent) -> StopEvent:
        EFFECTS.append(1)
        raise ValueError("the step's own")


def test_a_retry_policy_judges_the_error_and_the_time(h, effects):
    for error in ("down", "too busy", "wrong"):
        run = h.start(Retried, {"error": error})
        h.skip(20_000)
        assert run.wait().status == "failed"
    assert effects == ["down"] * 3 + ["too busy"] * 3 + ["wrong"]


def test_a_policy_that_fails_leaves_the_steps_error(h, effects):
    assert "the step's own" in h.start(RetriedBadly).wait().error
    assert effects == [1, 1]


@pytest.mark.parametrize(
    ("wait", "delays"),
    [
        (None, [5, 5, 5]),
        (steps.wait_exponential(min=1.5, max=3), [1.5, 2, 3]),
        (steps.wait_incrementing(1, 2) + steps.wait_random(1, 1), [2, 4, 6]),
        (steps.wait_chain(steps.wait_fixed(1), steps.wait_fixed(9)), [1, 9, 9]),
        (steps.wait_exponential_jitter(initial=2, jitter=0), [2, 4, 8]),
        (steps.wait_random_exponential(min=4, max=4), [4, 4, 4]),
    ],
)
def test_waits(wait, delays):
    policy = retry_policy(wait=wait, stop=steps.stop_after_attempt(4))
    assert [policy.next(0, attempt, ValueError()) for attempt in (1, 2, 3, 4)] == [*delays, None]


class Knowing(Workflow):
    @step
    async def tell(self, ctx, ev: StartEvent) -> StopEvent:
        return StopEvent(ctx.flow_run_id)


def test_a_step_knows_its_run(h):
    assert h.start(Knowing, run_id="r-7").result() == "r-7"


class Rates(BaseModel):
    vat: int


class Notes:
    def __init__(self, rates):
        self.vat, self.lines, self.client = rates.vat, [], httpx.Headers()


async def notes(rates: Annotated[Rates, ResourceConfig("rates.json", "shop.rates")]):
    return Notes(rates)


class Noted(Event):
    pass


class Resourceful(Workflow):
    @step
    def first(
        self,
        ev: StartEvent,
        kept: Annotated[Notes, Resource(notes)],
        fresh: Annotated[list, Resource(list, cache=False)],
    ) -> Noted:
        kept.lines.append(ev.input)
        fresh.append(1)
        return Noted()


@step(workflow=Resourceful)
async def second(
    ev: Noted, kept: Annotated[Notes, Resource(notes)], fresh: Annotated[list, Resource(list, cache=False)]
) -> StopEvent:
    return StopEvent([kept.vat, kept.lines, fresh])


def test_a_resource_follows_its_own_run_into_a_step_outside_the_class(h, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "cannot read shop.rates from rates.json" in h.start(Resourceful, "a").wait().error
    (tmp_path / "rates.json").write_text(json.dumps({"shop": {"rates": {"vat": 20}}}))
    assert [h.start(Resourceful, line).result() for line in "ab"] == [[20, ["a"], []], [20, ["b"], []]]


def test_what_steps_lack_is_refused_with_the_remedy():
    with pytest.raises(ImportError, match="Catch the error in the step"):
        from orchestrator.steps import catch_error  # noqa: F401
    with pytest.raises(WorkflowValidationError, match="disable_validation"):
        step(skip_graph_checks=["dead_end"])
    with pytest.raises(WorkflowValidationError, match="already has a second"):
        step(workflow=Resourceful)(second)
    with pytest.raises(TypeError, match="a node that has a Limit"):
        Resourceful(num_concurrent_runs=1)


class CountUp(Worker):
    def __init__(self, limit):
        super().__init__()
        self.limit, self.count = limit, 0

    async def arun(self, note=None):
        self.count += 1
        self.local_space.setdefault("seen", []).append(self.count)
        self.ferry_to("count" if self.count < self.limit else "report", self.local_space["seen"])


class Report(Worker):
    def run(self, seen: list[int]):
        return [self.parent.name, seen]


class Counting(GraphAutoma):
    def __init__(self):
        super().__init__()
        self.add_worker("count", CountUp(3), is_start=True)
        self.add_worker("report", Report(), is_output=True)


def test_a_worker_object_keeps_its_changes_for_its_run(h):
    assert [h.start(Counting).result() for _ in range(2)] == [["Counting", [1, 2, 3]]] * 2


class Empty(GraphAutoma):
    pass


def negate(x: int):
    return -x


def same(x: int):
    return x


pair = Empty()
pair.add_func_as_worker("negate", negate, is_start=True)
pair.add_func_as_worker("same", same, is_start=True)


@pair.worker(dependencies=["negate"], is_output=True)
def both(a, b, automa=System("automa")):  # noqa: B008
    return [a, b, automa.all_workers()]


pair.add_dependency("both", "same")


class Outer(GraphAutoma):
    @worker(is_start=True)
    async def deal(self, numbers=InOrder()):  # noqa: B008
        outer = Empty()
        outer.add_worker("spare", Report())
        outer.add_worker("pair", pair, is_start=True, is_output=True, dependencies=["spare"])
        outer.remove_worker("spare")
        return await outer.arun(InOrder([numbers]))

    @worker(dependencies=["deal"], is_output=True)
    def end(self, result):
        return result


def test_workers_added_to_an_object_and_arguments_dealt_in_order(h):
    assert h.start(Outer, [1, 2]).result() == [-1, 2, ["negate", "same", "both"]]
    assert "one item for each start worker: negate, same" in h.start(Outer, [1]).wait().error
    error = h.start(Outer, [1, "two"]).wait().error
    assert error.startswith(ValidationError.__name__)
    assert "x of the worker same: Input should be a valid integer" in error


def test_what_other_machines_could_not_build_is_refused_where_it_is_added():
    automa = Empty()
    with pytest.raises(AutomaDeclarationError, match="top level of a module"):
        automa.add_func_as_worker("hidden", lambda: 1)
    with pytest.raises(AutomaDeclarationError, match="must define `async def arun`"):
        automa.add_worker("idle", Worker())
    with pytest.raises(AutomaDeclarationError, match=r"class Name\(GraphAutoma\): pass"):
        GraphAutoma().add_func_as_worker("same", same)
    with pytest.raises(ValueError, match="Give InOrder by position"):
        asyncio.run(pair.arun(x=InOrder([1, 2])))
    assert automa.all_workers() == []
