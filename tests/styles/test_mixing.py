"""Each style as a child of each other."""

import pytest

import orchestrator
from flows.even_number import EvenNumber
from orchestrator import START, node, steps
from orchestrator.automa import Event, GraphAutoma, worker
from orchestrator.steps import StartEvent, StopEvent, step
from orchestrator.testing import Harness


class Number(StartEvent):
    n: int


class Add(steps.Workflow):
    def __init__(self, amount=1, **options):
        super().__init__(**options)
        self.amount = amount

    @step
    async def add(self, ctx: steps.Context, ev: Number) -> StopEvent:
        await ctx.wait_for_event(steps.HumanResponseEvent)
        return StopEvent(ev.n + self.amount)


class Double(GraphAutoma):
    @worker(is_start=True, is_output=True)
    def double(self, n: int):
        self.interact_with_human(Event(data="Double?"))
        return 2 * n


def negate(node_input: int):
    return -node_input


negating = orchestrator.Workflow(name="negating", edges=[(START, negate)])
in_graph = orchestrator.Workflow(name="in_graph", edges=[(START, Add(10, timeout=60), Double, negating)])


async def parent(ctx, node_input):
    return await Double().arun(await ctx.run_node(Add, await Add(9).run(n=node_input))) * -1


in_parent = orchestrator.Workflow(name="in_parent", edges=[(START, parent)])


class InSteps(steps.Workflow):
    @step
    async def all(self, ctx: steps.Context, ev: Number) -> StopEvent:
        adding = Add(timeout=60)
        adding.amount = 10
        return StopEvent(await ctx.run_node(negating, await Double().arun(n=await adding.run(n=ev.n))))


class InAutoma(GraphAutoma):
    def __init__(self):
        self.add_worker("add", Add(9), is_start=True)
        self.add_worker("negate", negating, dependencies=["more"], is_output=True)

    @worker(dependencies=["add"])
    async def more(self, n):
        return await Double().arun(await Add().run(n=n))


@pytest.mark.parametrize("flow", [in_graph, in_parent, InSteps, InAutoma])
def test_children_of_every_style_run_and_ask(h, flow):
    h.will_answer("yes", times=None)
    assert h.start(flow, 1).result() == -22


@pytest.mark.parametrize("flow", [InSteps, InAutoma])
def test_nested_flows_survive_a_crash_at_every_commit(flow):
    with Harness(__name__) as h:
        h.will_answer("yes", times=None)
        report = h.crash_test(flow, 1)
    assert report.baseline.output == -22
    assert not report.changes, report


def test_json_input_cannot_choose_constructor_arguments(h):
    launch = {"input": {"n": 1}, "setup": {"args": [100]}}
    forged = {"$": "dataclass", "class": "orchestrator.styles.flow:Launch", "v": launch}
    for given in (launch, forged):
        assert "n: Field required" in h.start(Add, given).wait().error


def test_a_stand_in_for_a_worker_is_refused_by_name(h):
    h.replace("double", 4)
    assert "double is a method of Double" in h.start(Double, 2).wait().error


each_number = orchestrator.Workflow(name="each_number", edges=[(START, node(EvenNumber, parallel_worker=True))])


def test_a_flow_class_can_be_a_parallel_worker(h):
    assert [search["rounds"] for search in h.start(each_number, [2, {"input_number": 7}]).result()] == [1, 4]
