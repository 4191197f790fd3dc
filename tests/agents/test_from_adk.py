"""The options of ADK's agents, with the real OpenAI client against a scripted server."""

import pytest
from google.genai import types
from pydantic import BaseModel

from orchestrator import START, Agent, NotFoundError, ToolContext, Workflow
from orchestrator.testing import Harness
from tests.agents.modelserver import ModelServer, calls, says


class Address(BaseModel):
    city: str


class Person(BaseModel):
    name: str
    address: Address


def whoami(tool_context, typed: ToolContext):
    return [tool_context.agent_name, typed.function_call_id == typed.idempotency_key]


async def greeting(context):
    return f"{context.agent_name} serves {context.state['who']} {{untouched}}"


root_agent = Agent(
    name="desk",
    instruction=greeting,
    tools=[whoami],
    include_contents="none",
    generate_content_config=types.GenerateContentConfig(temperature=0.25, max_output_tokens=50),
)
billing = Agent(name="billing", description="Knows invoices", instruction="You do billing.")
counting = Agent(name="counting", mode="single_turn")
reception = Agent(name="reception", sub_agents=[billing, counting], output_key="reply")
intake = Agent(name="intake", mode="task", output_schema=Person, max_turns=1)
guarded = Agent(name="guarded", generate_content_config={"safety_settings": []})


def file_away(node_input):
    return [node_input["address"]["city"], node_input.get("age", 0), "name" in node_input, node_input.name]


received = Workflow(name="received", edges=[(START, reception)])
admitted = Workflow(name="admitted", edges=[(START, intake, file_away)])
screened = Workflow(name="screened", edges=[(START, guarded)])


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def h(request, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with Harness(request.module, model="openai:small", replay_cache=0) as harness:
        yield harness


def test_a_root_agent_is_a_flow_and_takes_the_default_model(h, server):
    server.script(calls(("whoami", {})), says("Done"))
    assert h.start("desk", "hi", state={"who": "Ana"}).result() == "Done"
    first, second = server.seen
    assert (first.body["model"], first.body["temperature"], first.body["max_completion_tokens"]) == ("small", 0.25, 50)
    assert first.content("system") == ["desk serves Ana {untouched}"]
    assert second.content("tool") == ['["desk",true]']
    with pytest.raises(NotFoundError):
        h.start("billing")


def test_with_no_model_at_all_the_run_says_what_to_set(request):
    with Harness(request.module) as h:
        assert "set ORCHESTRATOR_MODEL" in h.start(received, "hi").wait().error


def test_a_sub_agent_takes_over_or_is_a_tool(h, server):
    transfer = ("transfer_to_agent", {"agent_name": "billing"})
    server.script(calls(("counting", {"input": "1+1"}), transfer), says("2"), calls(transfer), says("Paid."))
    info = h.start(received, "Is it paid?").wait()
    assert (info.output, info.state, info.messages) == ("Paid.", {"reply": "Paid."}, ["2", "Paid."])
    offered = [tool["function"] for tool in server.seen[0].body["tools"]]
    assert [tool["name"] for tool in offered] == ["counting", "transfer_to_agent"]
    assert "billing: Knows invoices" in offered[1]["description"]
    assert "call transfer_to_agent alone" in server.seen[2].content("tool")[1]
    assert (server.seen[3].content("system"), server.seen[3].content("user")) == (["You do billing."], ["Is it paid?"])


def test_a_task_asks_a_person_until_it_has_its_output_which_reads_as_a_dict(h, server):
    server.script(says("Name?"), says("City?"), calls(("final_result", {"name": "Ana", "address": {"city": "Oslo"}})))
    run = h.start(admitted, "Hello")
    for question, answer in (("Name?", "Ana"), ("City?", "Oslo")):
        (request,) = run.wait().requests
        assert request.message == question
        h.answer(request.id, answer)
    assert run.result() == ["Oslo", 0, True, "Ana"]
    assert server.seen[-1].content("user") == ["Hello", "Ana", "Oslo"]


def test_a_setting_of_googles_is_not_dropped_for_another_model(h):
    assert "only Google's models take safety_settings" in h.start(screened, "hi").wait().error


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"mode": "chat"}, "or 'task'"),
        ({"include_contents": "default"}, "pass what the model should see as input"),
        ({"before_agent_callback": print}, "Put a node before the agent"),
        ({"generate_content_config": types.GenerateContentConfig(system_instruction="x")}, "the agent's instruction"),
        ({"generate_content_config": {"candidate_count": 2}}, "settings="),
        ({"sub_agents": [billing, billing]}, "'billing' is taken"),
    ],
)
def test_the_rest_is_refused_where_it_is_declared(options, remedy):
    with pytest.raises(ValueError, match=remedy):
        Agent(name="a", **options)
