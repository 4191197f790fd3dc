"""What is refused, and what is true, before anything runs."""

import functools

import pytest
from pydantic import BaseModel, ValidationError

from orchestrator import (
    DEFAULT_ROUTE,
    START,
    BaseNode,
    Edge,
    Event,
    FunctionNode,
    JoinNode,
    Node,
    RequestInput,
    RetryConfig,
    Sensitive,
    Workflow,
    node,
)


def echo(node_input):
    return node_input


a, b, c = (node(echo, name=name) for name in "abc")


class Order(BaseModel):
    id: str


class LookAlike(BaseModel):
    id: str


def gives_order() -> Order: ...
def takes_look_alike(node_input: LookAlike): ...
def takes_total(node_input, total): ...


BAD_GRAPHS = {
    "no edge leaves START": [(a, b)],
    "into START": [(START, a, START)],
    "out of START cannot have a route": [(START, {"x": a})],
    "b, c is unreachable": [(START, a), (b, c)],
    "two nodes are named a": [(START, a, node(b, name="a"))],
    "from a to b is given twice": [(START, a, b), (a, b)],
    "has no routed edge": [(START, a, b, a)],
    "route map is empty": [(START, a, {})],
    "two route maps": [(START, a, {"x": b}, {"y": c})],
    "a key of its own": [(START, a, {("x", "y"): b})],
    "hold DEFAULT_ROUTE": [(START, a), Edge(from_node=a, to_node=b, route=["x", DEFAULT_ROUTE])],
    "Write a route as a map": [(START, a), (a, b, "route")],
    "gives Order, but takes_look_alike takes LookAlike": [(START, gives_order, takes_look_alike)],
    "groups do not nest": [(START, (a, (b, c)))],
    "a group is empty": [(START, ())],
    "cannot begin with a route map": [({"x": a}, b)],
    "is an Edge or a chain": [START, a],
    "is not a node": [(START, 5)],
    "top level of a module": [(START, lambda: None)],
}


@pytest.mark.parametrize("reason", BAD_GRAPHS)
def test_a_bad_graph_is_refused_with_its_reason(reason):
    with pytest.raises(ValidationError, match=reason):
        Workflow(name="bad", edges=BAD_GRAPHS[reason])


@pytest.mark.parametrize(
    "build",
    [
        functools.partial(Workflow, name="w"),
        functools.partial(FunctionNode, func=echo),
        functools.partial(Edge, from_node=a, to_node=b),
        *(functools.partial(cls, name="n") for cls in (BaseNode, Node, JoinNode)),
        Event,
        RequestInput,
        RetryConfig,
    ],
)
def test_an_unknown_keyword_is_refused(build):
    build()
    with pytest.raises(ValidationError, match="colour"):
        build(colour="red")


@pytest.mark.parametrize(
    ("options", "error", "reason"),
    [
        ({"colour": "red"}, TypeError, "does not take colour"),
        ({"auth_config": object()}, TypeError, "not supported"),
        ({"name": "two words"}, ValueError, "identifier"),
        ({"max_parallel_workers": 2}, ValueError, "need parallel_worker"),
        ({"return_exceptions": True}, ValueError, "need parallel_worker"),
        ({"parallel_worker": True, "max_parallel_workers": 0}, ValueError, "greater than or equal to 1"),
        ({"require_confirmation": "yes"}, ValueError, "True, False or a function"),
        ({"require_confirmation": dict}, ValueError, "True, False or a function"),
        ({"parameter_binding": "input"}, ValueError, "node_input"),
        ({"timeout": 0}, ValueError, "greater than 0"),
        ({"queue": "orchestrator.inbound"}, ValueError, "another name"),
    ],
)
@pytest.mark.parametrize("target", [echo, a], ids=["function", "node"])
def test_bad_options_are_refused(target, options, error, reason):
    with pytest.raises(error, match=reason):
        node(target, **options)


def test_what_another_process_could_not_find_is_refused_at_once():
    def closure(): ...

    for function in (lambda: None, closure, functools.partial(echo, 1), Order(id="1").model_dump):
        with pytest.raises(ValueError, match="top level of a module"):
            node(function, name="named")


def test_a_node_is_named_after_its_function_and_is_not_callable():
    made = node(echo)
    assert made.name == "echo"
    assert not callable(made)


def test_node_gives_a_changed_copy():
    original = node(echo, timeout=5)
    copy = node(original, name="other", queue="payments")
    assert (copy.name, copy.timeout, copy.queue) == ("other", 5, "payments")
    assert (original.name, original.queue) == ("echo", None)


def test_a_workflow_reruns_on_resume():
    assert Workflow(name="w").rerun_on_resume is True


def test_a_state_parameter_that_the_schema_lacks_is_refused():
    with pytest.raises(ValidationError, match="'total' from state"):
        Workflow(name="w", state_schema=Order, edges=[(START, takes_total)])
    with pytest.raises(ValidationError, match="'total' from state"):
        FunctionNode(func=takes_total, state_schema=Order)


def marks_input(node_input: Sensitive[str]): ...
def marks_result() -> list[Sensitive[str]]: ...


@pytest.mark.parametrize("function", [marks_input, marks_result])
def test_a_sensitive_mark_that_would_hide_nothing_is_refused(function):
    with pytest.raises(ValidationError, match="Mark a field"):
        node(function)


def test_an_event_reads_back_as_it_was_written():
    event = Event(message="hello", route=["x", 0, False])
    assert (event.message, event.route) == ("hello", ["x", 0, False])


def test_each_request_gets_a_new_interrupt_id():
    assert RequestInput().interrupt_id != RequestInput().interrupt_id


def test_a_default_answer_needs_a_timeout():
    with pytest.raises(ValidationError, match="give a timeout too"):
        RequestInput(default=False)


def delays(config, chance=0.5, error=None):
    return [config._delay_(error or OSError(), attempt, chance) for attempt in range(1, 9)]


def test_retry_defaults():
    assert delays(RetryConfig()) == [1, 2, 4, 8, None, None, None, None]
    assert delays(RetryConfig(max_attempts=99))[5:] == [32, 60, 60]
    assert [delays(RetryConfig(), chance)[0] for chance in (0, 1)] == [0, 2]


def test_retry_fields():
    config = RetryConfig(max_retries=4, initial_delay=2, backoff_factor=3, max_delay=20, jitter=0)
    assert delays(config, chance=1)[:5] == [2, 6, 18, 20, None]


def test_an_errors_retry_after_is_the_least_delay():
    error = OSError()
    error.retry_after = 3
    assert delays(RetryConfig(), error=error)[:3] == [3, 3, 4]


@pytest.mark.parametrize("fields", [{"max_attempts": 2, "max_retries": 1}, {"exceptions": ["A"], "retry_on": ["A"]}])
def test_both_spellings_at_once_are_refused(fields):
    with pytest.raises(ValidationError, match="give only one"):
        RetryConfig(**fields)
