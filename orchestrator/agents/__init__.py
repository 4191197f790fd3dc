"""Agents as durable nodes. pydantic-ai is imported by a worker that serves one, not by declaring an agent."""

from orchestrator.agents.agent import Agent
from orchestrator.agents.errors import ModelError
from orchestrator.agents.tools import FunctionTool

__all__ = ["Agent", "FunctionTool", "ModelError"]
