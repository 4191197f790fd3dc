"""The real clients of the other providers and protocols, by a bare name, against the scripted server."""

import asyncio

import pytest

from orchestrator import ModelError, NodeTimeoutError
from orchestrator.agents import provider
from orchestrator.agents.conversation import Conversation
from orchestrator.agents.tools import toolbox
from tests.agents.agent_flows import City, lookup
from tests.agents.modelserver import Answer, ModelServer, fails, hangs

ARGUMENTS = {"order_id": "A"}
TOOL_CALLS = {
    "gemini-flash-latest": {
        "candidates": [
            {
                "content": {"role": "model", "parts": [{"functionCall": {"name": "lookup", "args": ARGUMENTS}}]},
                "finishReason": "STOP",
            }
        ],
    },
    "claude-sonnet-5-5": [
        {"type": "message_start", "message": {
            "id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-5-5", "content": [],
            "usage": {"input_tokens": 1, "output_tokens": 0},
        }},
        {"type": "content_block_start", "index": 0, "content_block": {
            "type": "tool_use", "id": "t", "name": "lookup", "input": {},
        }},
        {"type": "content_block_delta", "index": 0, "delta": {
            "type": "input_json_delta", "partial_json": '{"order_id": "A"}',
        }},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ],
}  # fmt: skip


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as server:
        for name in ("GOOGLE_GEMINI_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(name, server.root)
        for name in ("GOOGLE_API_KEY", "ANTHROPIC_API_KEY"):
            monkeypatch.setenv(name, "not-a-real-key")
        yield server


def ask(server, name, turns=(), timeout=60):
    async def call():
        talk = Conversation("clerk", toolbox([lookup], None), City)
        async with provider.connect(name, "clerk", timeout) as model:
            assert model.base_url.startswith(server.root)
            messages = talk.messages("Be brief.", "hello", list(turns))
            return talk.read(await provider.request(model, messages, talk.parameters(model), timeout, {}))

    return asyncio.run(call())


@pytest.mark.parametrize("name", TOOL_CALLS)
def test_a_tool_call_then_a_rate_limit_then_silence(server, name):
    stall = hangs()
    server.script(Answer(TOOL_CALLS[name]), fails(429, "Slow down, not-a-real-key", retry_after=9), stall)
    reply = ask(server, name)
    assert reply["calls"] == [{"name": "lookup", "input": ARGUMENTS, "problem": None}]

    with pytest.raises(ModelError, match=r"HTTP 429.*Slow down, \*+") as caught:
        ask(server, name, [{"response": reply["response"], "results": ["in the post"]}])
    assert (caught.value.transient, caught.value.retry_after, len(server.seen)) == (True, 9, 2)
    assert "in the post" in str(server.seen[1].body)

    with pytest.raises(NodeTimeoutError, match="clerk had no reply"):
        ask(server, name, timeout=0.5)
    stall.gate.set()


@pytest.mark.parametrize(
    ("name", "hosted", "own_server"),
    [
        ("gpt-4o", "openai:gpt-4o", "openai-chat:gpt-4o"),
        ("o3", "openai:o3", "openai-chat:o3"),
        ("openai:llama3:8b", "openai:llama3:8b", "openai-chat:llama3:8b"),
        ("openai-responses:x", "openai-responses:x", "openai-responses:x"),
        ("test", None, None),
    ],
)
def test_names(monkeypatch, name, hosted, own_server):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert provider.full_name(name) == hosted
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1/v1")
    assert provider.full_name(name) == own_server
