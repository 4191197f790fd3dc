"""What flows that come from ADK use beside the workflow API."""

import asyncio
import json
import sys
import types

import pytest
from google.genai import types as genai
from pydantic import BaseModel

from orchestrator import START, Content, Event, Node, Part, RequestInput, Sensitive, Workflow, node
from orchestrator.authoring.catalog import Catalog
from orchestrator.store import queries
from orchestrator.testing import Harness
from orchestrator.values.codec import fingerprint


@pytest.fixture(params=[256, 0], ids=["warm", "replayed"])
def h(request):
    with Harness(request.module, replay_cache=request.param) as harness:
        yield harness


def double(node_input: int):
    return node_input * 2


@node
def ask(node_input):
    return RequestInput(response_schema=int)


class Add(Node):
    amount: int

    async def run_node_impl(self, *, ctx, node_input):
        yield node_input + self.amount


add_one = Add(name="add_one", amount=1)
doubling = Workflow(name="doubling", edges=[(START, double)])


async def supervise(ctx, node_input):
    ctx.state["team"] = node_input["team"]
    return await asyncio.gather(*(ctx.run_node(worker, node_input["task"]) for worker in ctx.state["team"]))


def choose(node_input):
    return doubling


async def staff(ctx):
    team = [double, ask, add_one, await ctx.run_node(choose), Add(name="add", amount=10), node(double, name="again")]
    return await ctx.run_node(supervise, {"team": team, "task": 5})


async def staff_badly(ctx):
    return await ctx.run_node(supervise, {"team": [lambda: 1]})


staffed = Workflow(name="staffed", edges=[(START, staff)])
staffed_badly = Workflow(name="staffed_badly", edges=[(START, staff_badly)])


def test_a_supervisor_is_handed_its_workers(h):
    run = h.start(staffed)
    h.answer(run.wait().requests[0].id, 7)
    assert run.result() == [10, 7, 6, 10, 15, 10]
    assert run.wait().state == {"team": ["double", "ask", "add_one", "doubling", "add", "again"]}
    assert "instance of function at ['team'][0]" in h.start(staffed_badly).wait().error


def test_a_node_of_plain_data_keeps_the_digest_that_it_had_as_a_model():
    assert fingerprint([add_one], Catalog([sys.modules[__name__]])) == fingerprint([add_one])


class Card(BaseModel):
    number: Sensitive[str]


def describe(ctx, tool_context):
    ctx.actions.state_delta["a"] = 1
    ctx.actions.escalate = False
    ctx.session.state["card"] = Card(number="4242424242")
    content = ctx.user_content
    return {
        "ids": [ctx.flow_run_id, ctx.invocation_id, ctx.run_id, ctx.session.id, ctx.user_id, ctx.session.app_name],
        "tool": [tool_context.agent_name, ctx.function_call_id],
        "content": content and [content.role, content.parts[0].text],
        "printed": str(ctx.state),
    }


def forget():
    return None


described = Workflow(name="described", edges=[(START, forget, describe)])


def test_the_context_describes_the_run(h):
    assert h.start(described, "héllo", "r-1", session_id="s-1", user_id="ana").result() == {
        "ids": ["r-1", "r-1", "1", "s-1", "ana", "described"],
        "tool": ["describe", None],
        "content": ["user", "héllo"],
        "printed": "State({'a': 1, 'card': {'number': '********'}})",
    }
    bare = h.start(described, {"n": 1}, "r-2").result()
    assert (bare["ids"][3:5], bare["content"]) == (["r-2", None], ["user", '{"n": 1}'])
    assert h.start(described).result()["content"] is None


def test_an_id_that_an_earlier_release_did_not_keep_is_not_made_up(h):
    run, store = h.start(described, user_id="ana"), h._deployment_.store
    with store.guard() as redis:
        record = json.loads(redis.hget(key := store.keys.run + queries.run_key(run.id), "run"))
        redis.hset(key, "run", json.dumps({name: v for name, v in record.items() if name != "user_id"}))
    assert "kept only a digest of its user_id" in run.wait().error


def use(ctx, node_input):
    exec(node_input, {"ctx": ctx, "Event": Event})


used = Workflow(name="used", edges=[(START, use)])


def test_what_is_not_offered_names_the_remedy(h):
    for code, remedy in {
        "ctx.actions.escalate = True": "Leave a loop by a route",
        "ctx.actions.transfer_to_agent = 'a'": "ctx.run_node",
        "ctx.session.events": "No chat history",
        "ctx.request_confirmation()": "require_confirmation",
        "ctx.stat": "has no attribute 'stat'",
        "Event(author='me')": "It takes output, message",
        "Event(output=1, partial=True)": "holds only a message",
    }.items():
        assert remedy in h.start(used, code).wait().error


def talk(node_input: genai.Content):
    yield Event(message=node_input)
    yield Event(content=Content(parts=[Part.from_text(text="a"), Part(text="b")]))
    yield Event(message=[genai.Part.from_text(text="See "), genai.Part.from_bytes(data=b"123", mime_type="image/png")])
    yield from (Event(message=piece, partial=True) for piece in ("wh", "ole"))
    yield Event(message="Whole.")
    yield from (Event(message=piece, partial=True) for piece in ("only ", "pieces"))
    yield node_input


def shout(node_input: str):
    return node_input.upper()


talking = Workflow(name="talking", edges=[(START, talk, shout)])


def test_chat_content_and_partial_messages(h):
    info = h.start(talking, "hi").wait()
    assert (info.error, info.output) == (None, "HI")
    image = "See [image/png, 3 bytes: a message keeps only text, so use ctx.save_artifact]"
    assert info.messages == ["hi", "ab", image, "Whole.", "only pieces"]


def count(node_input: int):
    return Event(output=node_input + 1, route="again" if node_input < 2 else "enough")


looping = Workflow(name="looping", edges=[(START, count, {"again": count})])
mistyped = Workflow(name="mistyped", edges=[(START, count, {"again": count, "done": double})])


def test_only_a_loop_with_no_edge_out_is_left_without_a_warning(h):
    assert h.start(looping, 0).wait().warnings == []
    assert "'enough', which matches no edge" in h.start(mistyped, 0).wait().warnings[0]


def test_two_root_agents_of_one_name_are_warned_of():
    modules = [types.ModuleType(name) for name in ("one", "two", "three")]
    for module in modules[:2]:
        module.root_agent = Workflow(name="root_agent", edges=[(START, double)])
    modules[2].root_agent = Add(name="root_agent", amount=1)
    both, shadowed = Catalog(modules).warnings
    assert "one:root_agent and two:root_agent" in both
    assert shadowed.startswith("three:root_agent cannot be started")
