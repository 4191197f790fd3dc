"""Edges, routes, loops and joins."""

import asyncio

from pydantic import BaseModel

from orchestrator import DEFAULT_ROUTE, START, Edge, Event, JoinNode, Workflow, node
from tests.conformance.harness import graph, hit, reached
from tests.conformance.steps import after, decline, echo, hang, mark, nothing, path, route

a, b, c, d = (node(mark, name=name) for name in "abcd")
router = node(route)


def join(**fields):
    return JoinNode(name="join", **fields)


@graph(input=1, output=1, hits={"a": 1, "b": 1, "c": 1})
def edges_chains_and_lists_mix():
    return [Edge(from_node=START, to_node=a), [a, [b]], Edge(from_node=b, to_node=c)]


@graph(hits={"a": 1, "b": 1, "c": 2, "d": 2})
def groups_connect_everything_on_the_left_to_everything_on_the_right():
    return [(START, (a, b), (c, d))]


@graph(input="x", hits={"a": 1, "b": 1})
def a_route_may_lead_to_a_group():
    return [(START, route, {"x": (a, b), "y": c}, nothing)]


@graph(input=["x", "y", "z"], hits={"a": 1, "b": 1})
def a_list_of_routes_fires_each_target_once():
    return [(START, route, {"x": a, "y": a, "z": b, "other": c, DEFAULT_ROUTE: d}, nothing)]


@graph(input="y", output="y", hits={"a": 1})
def an_edge_accepts_any_of_its_routes():
    return [(START, router), Edge(from_node=router, to_node=a, route=["x", "y"]), (router, {"z": b})]


@graph(input="x", hits={"a": 1, "b": 1})
def an_unrouted_edge_fires_beside_a_routed_one():
    return [(START, router, {"x": a, "y": c}, nothing), (router, b, nothing)]


@graph(input="unknown", hits={"b": 1, "c": 1})
def an_unrouted_edge_does_not_hold_back_the_default():
    return [(START, router, {"x": a, DEFAULT_ROUTE: c}, nothing), (router, b, nothing)]


@graph(input=1, output=1, hits={"a": 1})
def one_matches_true():
    return [(START, route, {True: a, False: b})]


def count_down(node_input):
    return Event(output=node_input - 1, route="again" if node_input > 1 else "done")


@graph(input=60, output="path@1")
def a_node_may_loop_to_itself_many_times():
    return [(START, count_down, {"again": count_down, "done": path})]


@graph(input=1, error="the terminal nodes", hits={"a": 1, "b": 1})
def two_terminal_outputs_fail_the_run_after_both_have_run():
    return [(START, (a, b))]


@graph(input=1, output=1, hits={"a": 1})
def a_terminal_node_without_output_does_not_count():
    return [(START, (a, nothing))]


@graph(input=1)
def a_workflow_without_edges_gives_none():
    return []


async def two_at_once(ctx):
    return await asyncio.gather(ctx.run_node(after, "a"), ctx.run_node(a))


@graph({"max_concurrency": 1}, output=["after a", None], hits={"a": 1})
def max_concurrency_does_not_count_dynamic_children():
    return [(START, two_at_once)]


@graph({"max_concurrency": 0}, input="a", output={"after": "after a", "a": "a"}, hits={"a": 1})
def max_concurrency_of_zero_is_no_bound():
    return [(START, (after, a), join())]


async def sibling(ctx):
    hit(ctx, "running")
    try:
        await hang()
    finally:
        hit(ctx, "cancelled")


async def once_running(ctx):
    await reached(ctx, "running")
    return "A"


@graph(error="DeclinedError: A was declined", hits={"running": 1, "decline A": 1, "cancelled": 1})
def a_failure_cancels_running_siblings():
    return [(START, sibling, a), (START, once_running, decline)]


@graph(input="in", output={"__START__": "in", "a": "in"}, hits={"a": 1})
def a_join_takes_the_workflows_input_from_start():
    both = join()
    return [(START, a, both), (START, both)]


class Price(BaseModel):
    cents: int


def add_up(node_input):
    return sum(price.cents for price in node_input.values())


@graph(input={"cents": "4"}, output=8, hits={"a": 1, "b": 1})
def a_joins_input_schema_applies_to_each_value():
    return [(START, (a, b), join(input_schema=Price), add_up)]


@graph(input=1, warns=True)
def waiting_for_output_without_giving_any_triggers_nothing():
    quiet = Workflow(name="quiet", edges=[(START, nothing)], wait_for_output=True)
    both = join()
    return [(START, quiet, a, both), (START, echo, both)]
