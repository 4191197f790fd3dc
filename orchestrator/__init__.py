"""Durable workflows in plain Python, on Celery and Redis."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.agents import Agent, FunctionTool, ModelError
    from orchestrator.authoring.content import Content, Part
    from orchestrator.authoring.context import Context, ToolContext
    from orchestrator.authoring.decorator import node
    from orchestrator.authoring.events import Event, RequestInput
    from orchestrator.authoring.function import FunctionNode
    from orchestrator.authoring.graph import DEFAULT_ROUTE, Edge
    from orchestrator.authoring.limits import Limit
    from orchestrator.authoring.nodes import START, BaseNode, JoinNode, Node
    from orchestrator.authoring.retry import RetryConfig
    from orchestrator.authoring.signal_node import SignalNode
    from orchestrator.authoring.undo import Undo
    from orchestrator.authoring.workflow import Workflow
    from orchestrator.client.asynchronous import AsyncClient, AsyncRun
    from orchestrator.client.client import Client, Run
    from orchestrator.client.models import LimitInfo, Request, RunInfo, Schedule, Signal, SignalWait
    from orchestrator.errors import (
        ConflictError,
        InvalidAnswerError,
        LimitError,
        NodeError,
        NodeTimeoutError,
        NotAllowedError,
        NotFoundError,
        OrchestratorError,
        StateSchemaError,
        UnavailableError,
        WorkflowDataError,
    )
    from orchestrator.settings import Settings
    from orchestrator.values.display import Display, Money
    from orchestrator.values.sensitive import Sensitive

# Each name is imported when it is first used, so that a command loads only what it needs.
_HOMES = {
    "agents": ["Agent", "FunctionTool", "ModelError"],
    "authoring.content": ["Content", "Part"],
    "authoring.context": ["Context", "ToolContext"],
    "authoring.decorator": ["node"],
    "authoring.events": ["Event", "RequestInput"],
    "authoring.function": ["FunctionNode"],
    "authoring.graph": ["DEFAULT_ROUTE", "Edge"],
    "authoring.limits": ["Limit"],
    "authoring.nodes": ["START", "BaseNode", "JoinNode", "Node"],
    "authoring.retry": ["RetryConfig"],
    "authoring.signal_node": ["SignalNode"],
    "authoring.undo": ["Undo"],
    "authoring.workflow": ["Workflow"],
    "client.asynchronous": ["AsyncClient", "AsyncRun"],
    "client.client": ["Client", "Run"],
    "client.models": ["LimitInfo", "Request", "RunInfo", "Schedule", "Signal", "SignalWait"],
    "settings": ["Settings"],
    "values.display": ["Display", "Money"],
    "values.sensitive": ["Sensitive"],
}

_FROM_ADK = {
    "LlmAgent": "Use Agent, which is the same class there",
    "CallbackContext ReadonlyContext": "Use Context",
    "SequentialAgent ParallelAgent LoopAgent": "Use a Workflow, with a chain, a group or a routed edge back",
    "AgentTool": "Put the agent itself in tools=",
    "EventActions": "Use Event(state=..., route=...)",
    "Runner InMemoryRunner App InMemorySessionService": "Start runs with Client, or with `orchestrator run`",
}

__all__ = [
    "DEFAULT_ROUTE",
    "START",
    "Agent",
    "AsyncClient",
    "AsyncRun",
    "BaseNode",
    "Client",
    "ConflictError",
    "Content",
    "Context",
    "Display",
    "Edge",
    "Event",
    "FunctionNode",
    "FunctionTool",
    "InvalidAnswerError",
    "JoinNode",
    "Limit",
    "LimitError",
    "LimitInfo",
    "ModelError",
    "Money",
    "Node",
    "NodeError",
    "NodeTimeoutError",
    "NotAllowedError",
    "NotFoundError",
    "OrchestratorError",
    "Part",
    "Request",
    "RequestInput",
    "RetryConfig",
    "Run",
    "RunInfo",
    "Schedule",
    "Sensitive",
    "Settings",
    "Signal",
    "SignalNode",
    "SignalWait",
    "StateSchemaError",
    "ToolContext",
    "UnavailableError",
    "Undo",
    "Workflow",
    "WorkflowDataError",
    "node",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            importlib.import_module("orchestrator.authoring.absent").refuse_import(__name__, name, _FROM_ADK)
        home = next((module for module, names in _HOMES.items() if name in names), "errors")
        globals()[name] = found = getattr(importlib.import_module(f"orchestrator.{home}"), name)
        return found

    def __dir__() -> list[str]:
        return __all__
