"""Agents whose model is a pydantic-ai object."""

import os

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from orchestrator import Agent
from tests.agents.agent_flows import QUICKLY, City, flow, lookup

KEY_IN_CODE = "key-given-in-code-5150"


def look_then_tell(messages, info):
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("lookup", {"order_id": "scripted"})])
    return ModelResponse([TextPart(f"It is {messages[-1].parts[0].content['total']}")])


def served(name, key=KEY_IN_CODE):
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=os.environ["OPENAI_BASE_URL"], api_key=key))


scripted = flow("scripted", Agent(name="teller", model=FunctionModel(look_then_tell), tools=[lookup]))
own_key = flow("own_key", Agent(name="keyed", model=served("first")))
broken_key = flow("broken_key", Agent(name="keyed", model=served("first", f"{KEY_IN_CODE}\n")))
accented_key = flow("accented_key", Agent(name="keyed", model=served("first", f"{KEY_IN_CODE}\u00e9")))
fallback = flow(
    "fallback",
    Agent(
        name="either", model=FallbackModel(served("first"), served("second")), output_schema=City, retry_config=QUICKLY
    ),
)
