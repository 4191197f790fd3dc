"""Agents as durable nodes. Only `provider` and `conversation` import pydantic-ai, and only a model call imports them."""

from orchestrator.agents.agent import Agent
from orchestrator.agents.errors import ModelError
from orchestrator.agents.tools import FunctionTool

__all__ = ["Agent", "FunctionTool", "ModelError"]
