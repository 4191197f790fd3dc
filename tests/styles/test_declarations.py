"""Mistakes that are found before anything runs."""

import asyncio
import threading

import pytest

from orchestrator import OrchestratorError, WorkflowDataError
from orchestrator.automa import (
    ArgsMappingRule,
    AutomaDeclarationError,
    From,
    GraphAutoma,
    Snapshot,
    WorkerArgsInjectionError,
    worker,
)
from orchestrator.steps import (
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    WorkflowValidationError,
    step,
)
from orchestrator.testing import Harness


class A(Event):
    pass


class B(Event):
    pass


class Other(HumanResponseEvent):
    pass


def workflow(*signatures):
    def method(takes, gives):
        def body(self, ev): ...

        body.__annotations__ = {"ev": takes, "return": gives}
        return step(body)

    return type("Flow", (Workflow,), {f"s{n}": method(*pair) for n, pair in enumerate(signatures)})


def test_missing_annotations_fail_at_class_definition():
    with pytest.raises(WorkflowValidationError, match="must annotate"):
        step(lambda self, ev: None)
    with pytest.raises(TypeError, match="workers"):
        step(workers=2)
    with pytest.raises(WorkflowValidationError, match="num_workers"):
        step(num_workers=0)


@pytest.mark.parametrize(
    ("signatures", "message"),
    [
        ([(StartEvent, A), (A, None)], "No step of Flow returns a StopEvent"),
        ([(A, StopEvent)], "one kind of StartEvent, but none takes one"),
        ([(StartEvent, str)], "not a subclass of steps.Event"),
        ([(StartEvent, "Unknown")], "'Unknown' is not defined"),
    ],
)
def test_what_fails_at_construction(signatures, message):
    with pytest.raises(WorkflowValidationError, match=message):
        workflow(*signatures)()


@pytest.mark.parametrize(
    ("signatures", "message"),
    [
        ([(StartEvent, A | StopEvent)], "no step takes A"),
        ([(StartEvent, StopEvent), (B, StopEvent)], "no step returns B, which s1 takes"),
        ([(StartEvent, A | StopEvent), (A, B), (B, A)], "the loop through s1, s2 never leads to a StopEvent"),
        ([(StartEvent, StopEvent), (A, A | StopEvent)], "nothing leads from the start to s1"),
        ([(StartEvent, StopEvent), (StopEvent, None)], "s1 takes a StopEvent"),
        ([(StartEvent, InputRequiredEvent | StopEvent)], "no step takes a HumanResponseEvent"),
        ([(StartEvent, InputRequiredEvent), (HumanResponseEvent | Other, StopEvent)], "must say which of"),
    ],
)
def test_what_fails_at_run(signatures, message):
    flow = workflow(*signatures)()
    with pytest.raises(WorkflowValidationError, match=message):
        flow.run()


class Unfinished(Workflow):
    @step
    def begin(self, ev: StartEvent) -> A: ...


class Helpers(Workflow):
    pass


class Configured(Workflow):
    def __init__(self, client=None):
        super().__init__()

    @step
    def begin(self, ev: StartEvent) -> StopEvent:
        return StopEvent("ran")


def test_a_faulty_class_fails_its_own_runs_only_and_a_base_class_is_no_flow():
    with Harness(__name__) as h:
        assert "returns a StopEvent" in h.start(Unfinished).wait().error
        assert h.start(Configured).result() == "ran"
        with pytest.raises(OrchestratorError, match="No worker has a flow named 'Helpers'"):
            h.start("Helpers")


def test_what_cannot_reach_a_worker_is_refused_before_a_run_starts():
    with pytest.raises(WorkflowDataError, match="make clients inside its __init__"):
        Configured(client=threading.Lock()).run()
    with pytest.raises(WorkflowDataError, match="top level of a module"):
        workflow((StartEvent, StopEvent))().run()
    with pytest.raises(WorkflowValidationError, match="timeout"):
        workflow((StartEvent, StopEvent))(timeout=0)


def automa(**workers):
    return type("Flow", (GraphAutoma,), {k: worker(key=k, **o)(lambda self: None) for k, o in workers.items()})


def test_cycles_and_bad_options_fail_at_class_definition():
    with pytest.raises(AutomaDeclarationError, match="go round"):
        automa(a={"dependencies": ["b"]}, b={"dependencies": ["a"]})
    with pytest.raises(AutomaDeclarationError, match="list of worker keys"):
        automa(a={"dependencies": "b"})
    with pytest.raises(AutomaDeclarationError, match="does not take is_end"):
        automa(a={"is_end": True})
    with pytest.raises(AutomaDeclarationError, match="exactly one dependency"):
        automa(a={"args_mapping_rule": ArgsMappingRule.UNPACK})
    with pytest.raises(AutomaDeclarationError, match="with brackets"):
        worker(lambda self: None)


def test_what_fails_at_arun():
    class Injecting(GraphAutoma):
        @worker(is_start=True)
        def a(self, x=From("nobody")): ...

    with pytest.raises(AutomaDeclarationError, match="has no start"):
        asyncio.run(automa(a={})().arun())
    with pytest.raises(AutomaDeclarationError, match="a depends on 'b', which is not a worker"):
        asyncio.run(automa(a={"is_start": True, "dependencies": ["b"]})().arun())
    with pytest.raises(WorkerArgsInjectionError, match="'nobody'"):
        asyncio.run(Injecting().arun())
    with pytest.raises(WorkflowDataError, match="No worker of Flow takes typo"):
        asyncio.run(automa(a={"is_start": True})().arun(typo=1))


def test_a_built_graph_takes_only_what_workers_find_and_worker_calls_need_a_run():
    built = automa(a={"is_start": True})()
    with pytest.raises(AutomaDeclarationError, match="in the subclass's __init__"):
        built.add_func_as_worker("b", print)
    with pytest.raises(OrchestratorError, match="only inside a running worker"):
        built.ferry_to("a")


@pytest.mark.parametrize("data", [b"", b"\x80\x04pickle", b"[]", b'{"run_id": 1}'])
def test_foreign_bytes_are_no_snapshot(data):
    with pytest.raises(WorkflowDataError, match="not a snapshot"):
        automa(a={"is_start": True}).load_from_snapshot(Snapshot(serialized_bytes=data))
