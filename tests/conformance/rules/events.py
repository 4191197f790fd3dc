"""Outputs, messages, routes and state."""

from pydantic import BaseModel, Field

from orchestrator import START, Event, FunctionNode, StateSchemaError, Workflow, node
from tests.conformance.harness import case, graph, hit
from tests.conformance.steps import ask, attempts, decline, echo, fail_once, mark, nothing

taken, missed = node(mark, name="taken"), node(mark, name="missed")


def all_at_once():
    return Event(output=1, message="said", state={"kept": 2}, route="go")


@graph(output=1, messages=["said"], state={"kept": 2}, hits={"taken": 1})
def one_event_carries_everything():
    return [(START, all_at_once, {"go": taken, "stop": missed})]


def talkative():
    yield Event(output=1, route="stop")
    yield Event(message="one", state={"a": 1}, route="go")
    yield Event(message="two", state={"b": 2})
    yield None


@graph(output=1, messages=["one", "two"], state={"a": 1, "b": 2}, hits={"taken": 1})
def messages_and_state_may_follow_the_output_and_the_last_route_wins():
    return [(START, talkative, {"go": taken, "stop": missed})]


@case(error="ValueError")
def a_falsy_output_counts_as_the_one_output():
    yield 0
    yield 1


@case(messages=["said"])
def a_generators_return_value_is_dropped():
    yield Event(message="said")
    return "dropped"


@graph(input="lost", output=None, hits={"taken": 1})
def successors_of_a_node_without_output_run():
    return [(START, nothing, taken)]


def writes(ctx):
    ctx.state.update({"a": 1}, b=2)
    ctx.state.setdefault("a", 9)
    ctx.state.setdefault("items", []).append("x")


def changes_in_place(ctx, items):
    items.append("y")
    ctx.state["items"].append("z")


def reads(ctx):
    state = ctx.state
    lacking = [name for name in ("__delitem__", "pop", "keys") if not hasattr(state, name)]
    return [state["a"], state.get("c", 3), "b" in state, "c" in state, state.to_dict(), lacking]


WRITTEN = {"a": 1, "b": 2, "items": ["x", "y", "z"]}


@graph(output=[1, 3, True, False, WRITTEN, ["keys"]], state=WRITTEN)
def state_is_written_read_and_changed_in_place():
    return [(START, writes, changes_in_place, reads)]


def item_list(items):
    return items


@case(answers={"go?": "yes"}, output=[["a"], ["a", "b"]], state={"items": ["a", "b"]})
async def a_parents_change_in_place_reaches_its_child_once(ctx):
    ctx.state["items"] = items = []
    seen = []
    for item in "ab":
        items.append(item)
        seen.append(await ctx.run_node(item_list))
    await ctx.run_node(ask, "go?")
    return seen


def bump(ctx):
    ctx.state["count"] = ctx.state.get("count", 0) + 1


bumping = Workflow(name="bumping", edges=[(START, bump)])


@case(answers={"go?": "yes"}, output=[0, 1, 2, 3], state={"count": 3})
async def nested_workflows_and_sub_branches_share_state_and_reads_replay(ctx):
    seen = [ctx.state.get("count", 0)]
    for child, options in ((bumping, {}), (bump, {"use_sub_branch": True}), (bump, {"override_branch": "other"})):
        await ctx.run_node(child, **options)
        seen.append(ctx.state["count"])
    await ctx.run_node(ask, "go?")
    return seen


@case(answers={"go?": "yes"}, output="t-1")
async def a_temp_key_outlives_a_pause_but_is_not_shown(ctx):
    ctx.state["temp:token"] = "t-1"
    await ctx.run_node(ask, "go?")
    return ctx.state["temp:token"]


@case(error="declined", state={"before": 1}, hits={"decline A": 1})
async def a_parents_writes_commit_with_its_next_call(ctx):
    ctx.state["before"] = 1
    try:
        await ctx.run_node(decline, "A")
    finally:
        ctx.state["after"] = 1


@case(output="did A", messages=["opened"], state={"count": 1}, hits={"try A": 2})
@node(retry_config=attempts(2))
async def a_parent_retried_for_a_childs_error_speaks_and_writes_once(ctx):
    yield Event(message="opened", state={"count": ctx.state.get("count", 0) + 1})
    yield await ctx.run_node(fail_once, "A")


class Books(BaseModel):
    total: int = Field(default=0, ge=0)
    rate: float = 1.0


def try_writes(ctx):
    refused = []
    for key, value in (("total", "5"), ("total", -1), ("totl", 5), ("rate", 2), ("app:any", 1), ("temp:any", 1)):
        try:
            ctx.state[key] = value
        except StateSchemaError:
            refused.append([key, value])
    return [refused, ctx.state.get("total")]


REFUSED = [[["total", "5"], ["total", -1], ["totl", 5]], None]


@graph(output=REFUSED, state={"rate": 2, "app:any": 1})
def a_state_schema_neither_coerces_nor_supplies_defaults():
    return [(START, FunctionNode(func=try_writes, state_schema=Books))]


async def call_try_writes(ctx):
    return await ctx.run_node(try_writes)


@graph({"state_schema": Books}, output=REFUSED, state={"rate": 2, "app:any": 1})
def a_state_schema_reaches_the_children_of_graph_nodes():
    return [(START, call_try_writes)]


def writes_then_fails(ctx):
    ctx.state["count"] = 1
    yield Event(message=f"try {hit(ctx, 'try')}")
    raise ConnectionError("down")


@graph(error="down", messages=["try 1", "try 2"], hits={"try": 2})
def a_failed_leaf_leaves_its_messages_and_no_writes():
    return [(START, echo, node(writes_then_fails, retry_config=attempts(2)))]
