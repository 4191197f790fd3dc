"""Functions as people decorate and annotate them, and what becomes of an output that cannot be stored."""

import asyncio
import collections.abc as abc
import dataclasses
import functools
import pathlib
import sys
import threading
import types
import typing

import httpx
import pytest
import tenacity
from pydantic import BaseModel, ConfigDict, validate_call

from orchestrator import START, Event, RequestInput, RetryConfig, Workflow, WorkflowDataError, node
from orchestrator.authoring.catalog import Catalog
from orchestrator.testing import Harness
from orchestrator.values.storable import never_storable
from tests.support.cluster import Cluster, until
from tests.values.samples import Box, Pair, Price, Receipt, Site

HUGE = 10**5000
RETRY = RetryConfig(max_attempts=3, initial_delay=0)


def passing(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


def positional(function):
    return functools.wraps(function)(lambda *args: function(*args))


def renaming(function):
    return functools.wraps(function)(lambda value, *rest, **more: function(value, *rest, **more))


def by_name(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(node_input=kwargs["node_input"]))


def awaiting(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        result = function(*args, **kwargs)
        return await result if isinstance(result, abc.Awaitable) else result

    return wrapper


class Counted:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, *args, **kwargs):
        return self.__wrapped__(*args, **kwargs)


DECORATORS = [
    "passing", "positional", "renaming", "by_name", "awaiting", "Counted", "functools.singledispatch", "validate_call",
    "tenacity.retry(stop=tenacity.stop_after_attempt(2))", "functools.lru_cache", "passing\n@awaiting\n@passing",
]  # fmt: skip
BODIES = [("def", "return"), ("async def", "return"), ("def", "yield"), ("async def", "yield")]


def module_of(monkeypatch, source):
    monkeypatch.setitem(sys.modules, "decorated", module := types.ModuleType("decorated"))
    names = (passing, positional, renaming, by_name, awaiting, Counted, validate_call, Workflow, functools, tenacity)
    vars(module).update({thing.__name__: thing for thing in names}, START=START, node=node, pathlib=pathlib)
    exec(source, vars(module))
    return module


@pytest.mark.parametrize(("define", "give"), BODIES)
@pytest.mark.parametrize("decorator", DECORATORS)
def test_a_decorated_function_runs_or_is_refused(monkeypatch, decorator, define, give):
    source = f"""
@{decorator}
{define} double(node_input: int):
    {give} node_input * 2
async def twice(ctx, node_input, /):
    return [node_input, await ctx.run_node(double, "2"), await ctx.run_node(double, "2")]
flow = Workflow(name="flow", edges=[(START, double, twice)])
"""
    if "lru_cache" in decorator and (define, give) != BODIES[0]:
        with pytest.raises(ValueError, match="cache would hand out a coroutine or generator that has already run"):
            module_of(monkeypatch, source)
        return
    with Harness(module_of(monkeypatch, source), replay_cache=0) as h:
        assert h.start("flow", 1).result() == [2, 4, 4]


def test_a_decorator_that_hides_the_name_is_refused():
    with pytest.raises(ValueError, match=r"functools\.wraps"):
        node((lambda function: lambda: function())(print))


GIVEN = {
    "output": lambda: threading.Lock(),
    "large": lambda: "x" * 2000,
    "huge output": lambda: [HUGE],
    "huge state": lambda: Event(state={"n": HUGE}),
    "huge route": lambda: Event(route=HUGE),
    "huge payload": lambda: RequestInput(payload=HUGE),
    "huge default": lambda: RequestInput(timeout=5, default=HUGE),
    "huge version": lambda: RequestInput(policy_version=HUGE),
}


@node(retry_config=RETRY)
def pay(node_input):
    return GIVEN[node_input]()


@node(retry_config=RETRY)
async def settle(ctx, node_input):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.run_node(pay, node_input))


def ask(node_input):
    return RequestInput()


async def send_huge(ctx, node_input):
    await ctx.run_node(ask, HUGE)


def fail_huge(node_input):
    raise ValueError(HUGE)


settled = Workflow(name="settled", edges=[(START, settle)], retry_config=RETRY)
asked = Workflow(name="asked", edges=[(START, ask)])
sent = Workflow(name="sent", edges=[(START, send_huge)])
failed = Workflow(name="failed", edges=[(START, fail_huge)])


@pytest.fixture
def h(request):
    with Harness(request.module, max_value_bytes=1024) as harness:
        yield harness


@pytest.mark.parametrize("what", GIVEN)
def test_what_cannot_be_stored_says_that_the_body_has_run_and_is_not_retried(h, what):
    info = h.start(settled, what).wait()
    assert info.status == "failed"
    assert "The body of pay has run" in info.error
    assert ("integer of more than 4,300 digits" in info.error) == what.startswith("huge")
    assert h.calls(pay) == [what]


def test_a_huge_integer_gets_our_error_wherever_it_comes_in(h):
    (request,) = h.start(asked).wait().requests
    for attempt in (
        lambda: h.start(asked, {"n": HUGE}),
        lambda: h.start(asked, state={"n": HUGE}),
        lambda: h.answer(request.id, {"n": HUGE}),
    ):
        with pytest.raises(WorkflowDataError, match="integer of more than 4,300 digits"):
            attempt()
    assert "The input of ask cannot be stored" in h.start(sent).wait().error
    assert h.start(failed).wait().error.startswith("ValueError")


class Holder(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    response: httpx.Response


@dataclasses.dataclass
class Filed:
    path: pathlib.Path


class Row(typing.TypedDict):
    path: pathlib.Path


class Base:
    pass


@dataclasses.dataclass
class Derived(Base):
    parts: "list[Derived]"


@pytest.mark.parametrize(
    "kind",
    [
        httpx.Response,
        httpx.Response | None,
        list[pathlib.Path],
        dict[str, complex],
        Holder,
        Filed,
        Row,
    ],
    ids=str,
)
def test_an_annotation_that_could_never_be_stored(kind):
    assert never_storable(kind)


@pytest.mark.parametrize(
    "kind",
    [
        *(None, typing.Any, object, int, dict, tuple[int, ...], abc.Sequence[str], abc.Mapping[str, int], Exception),
        *(typing.Literal["a"], typing.TypeVar("T"), typing.SupportsInt, str | pathlib.Path, Event, RequestInput, Base),
        *(Box[int], Pair, Price, Receipt, Site, Derived, typing.Counter[str], typing.Annotated[int, 1], "Unknown"),
        *(abc.Callable[[], int], Workflow, list[Workflow]),
    ],
    ids=str,
)
def test_an_annotation_that_could(kind):
    assert never_storable(kind) is None


FLOWS = """
import pathlib, typing
from orchestrator import START, Workflow
def helper() -> pathlib.Path: ...
def child(node_input) -> pathlib.Path: ...
def stream(node_input) -> typing.Iterator[complex]: ...
def fine(node_input) -> typing.Iterator[int]: ...
async def parent(ctx, node_input):
    helper()
    await ctx.run_node(child)
flow = Workflow(name="flow", edges=[(START, stream, fine, parent)])
"""


def test_the_catalog_warns_of_nodes_only(monkeypatch):
    warnings = Catalog([module_of(monkeypatch, FLOWS)]).warnings
    assert [warning.split()[3] for warning in warnings] == ["decorated.child", "decorated.stream"]


def test_a_worker_logs_the_warning_when_it_starts(tmp_path):
    (tmp_path / "warned.py").write_text(FLOWS)
    with Cluster(["warned"], tmp_path, fsync="no") as cluster:
        worker = cluster.worker(slots=1)
        until(lambda: "The output of warned.child can never be stored" in cluster.log(worker))
