"""Functions, nodes and workflows as an agent's tools."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from orchestrator.agents.shapes import Shape
from orchestrator.authoring.decorator import as_node
from orchestrator.authoring.definition import Definition
from orchestrator.authoring.function import FunctionNode, Signature
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.workflow import flow_input_type

ANSWER_TOOL = "final_result"
TRANSFER_TOOL = "transfer_to_agent"


class FunctionTool(Definition):
    """A function or node with options. What is left unset stays as the function or node has it."""

    func: Any
    name: str | None = None
    description: str | None = None
    require_confirmation: bool | Callable[..., Any] | None = None

    def __init__(self, func: Any, **options: Any) -> None:
        super().__init__(**{"func": func} | options)
        self._node_()

    def _node_(self) -> BaseNode:
        return _changed(as_node(self.func), {name: value for name, value in self if name != "func"})


@dataclasses.dataclass(frozen=True)
class Tool:
    node: BaseNode
    takes_over: bool = False
    """It is a sub-agent that the model can hand its input to, and whose output is then the agent's."""

    @property
    def description(self) -> str:
        function = self.node.func if isinstance(self.node, FunctionNode) else None
        return self.node.description or (function and inspect.getdoc(function)) or ""

    @functools.cached_property
    def shape(self) -> Shape:
        """Read at first use, when the whole module is there to resolve annotations."""
        node, what = self.node, f"The tool {self.node.name}"
        if not isinstance(node, FunctionNode) or not _takes_arguments(node):
            return Shape.of(flow_input_type(node) or (list[str] if node.parallel_worker else str), "input", what)
        fields = {
            name: (parameter.annotation or Any, ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in Signature.of(node.func).parameters.items()
            if name != "node_input"
        }
        return Shape.of_fields(fields, what)


def toolbox(declared: Iterable[Any], timeout: float | None, sub_agents: Sequence[BaseNode] = ()) -> dict[str, Tool]:
    """By name. A tool without a timeout gets `timeout`. As in ADK, a sub-agent that names its mode is a tool."""
    taking_over = [agent for agent in sub_agents if "mode" not in agent.model_fields_set]
    tools: dict[str, Tool] = {}
    for given in (*declared, *sub_agents):
        node = given._node_() if isinstance(given, FunctionTool) else as_node(given)
        if node.name in tools or node.name == ANSWER_TOOL or (taking_over and node.name == TRANSFER_TOOL):
            raise ValueError(f"The tool name {node.name!r} is taken. Give another with FunctionTool(..., name=...).")
        binding = "node_input" if isinstance(node, FunctionNode) and _takes_arguments(node) else None
        changed = _changed(node, {"parameter_binding": binding, "timeout": node.timeout or timeout})
        tools[node.name] = Tool(node, takes_over=True) if node in taking_over else Tool(changed)
    return tools


def _takes_arguments(node: FunctionNode[Any]) -> bool:
    """Whether the model fills the function's parameters. If not, it gives the node's one input."""
    if node.parallel_worker or node.input_schema:
        return False
    return node.parameter_binding == "node_input" or "node_input" not in inspect.signature(node.func).parameters


def _changed(node: BaseNode, options: dict[str, Any]) -> BaseNode:
    changes = {name: value for name, value in options.items() if value is not None and value != getattr(node, name)}
    return node._derive_(**changes) if changes else node
