"""A graph as a parent."""

import asyncio
import collections
import functools
from collections.abc import Coroutine, Sequence
from typing import Any, ClassVar

from pydantic import PrivateAttr

from orchestrator.authoring.function import FunctionNode
from orchestrator.authoring.graph import DEFAULT_ROUTE, Graph
from orchestrator.authoring.instance import Instance, Result
from orchestrator.authoring.nodes import START, BaseNode
from orchestrator.errors import WorkflowDataError
from orchestrator.replay.journal import Completion
from orchestrator.values.codec import NOTHING, Packed
from orchestrator.values.display import Display


class Workflow(BaseNode):
    """Nodes joined by edges. One at the top level of a module is a flow, known by its name."""

    edges: Sequence[Any] = ()
    max_concurrency: int | None = None
    rerun_on_resume: bool | None = True
    preview: str | None = None
    """The name of a flow that takes the same input, changes nothing, and says what this one would do."""
    display: Display | None = None
    """How the pages show its requests and its batches."""

    _kind_: ClassVar[str] = "workflow"
    _is_flow_: ClassVar[bool] = True
    _graph_: Graph = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._graph_ = Graph(self.edges)
        for node in self._graph_.nodes.values():
            if isinstance(node, FunctionNode) and node.state_schema is None:
                node._check_state_schema_(self.state_schema)

    def _arguments_(self, instance: Instance) -> dict[str, Any]:
        return super()._arguments_(instance) if self.input_schema else {"node_input": instance.place.input}

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None]:
        instance.replay.limit = max(self.max_concurrency or 0, 0) or None
        return _Walk(self, instance).run(arguments["node_input"])

    def _member_(self, name: str) -> BaseNode:
        """The node as it runs here, with this workflow's retry_config if it has none."""
        node = self._graph_.nodes[name]
        if node.retry_config or not self.retry_config:
            return node
        if ("member", name) not in self._memo_:
            self._memo_["member", name] = node._derive_(retry_config=self.retry_config)
        return self._memo_["member", name]  # type: ignore[no-any-return]

    def _own_retry_(self) -> None:
        return None

    def _parts_(self) -> dict[str, BaseNode]:
        nodes = {name: node for name, node in self._graph_.nodes.items() if node is not START}
        return nodes | {"(undo)": self._undo_()} if isinstance(self._undo_(), BaseNode) else nodes

    def _flow_input_type_(self) -> Any:
        """What a run of this flow takes, as far as the code says."""
        first = [self._graph_.nodes[link.target] for link in self._graph_.outgoing.get(START.name, ())]
        return self.input_schema or next(filter(None, map(flow_input_type, first)), None)

    def _outline_(self) -> dict[str, Any]:
        def shown(name: str) -> str:
            return "START" if name == START.name else name

        def kind(node: BaseNode) -> str:
            return "start" if node is START else "parallel" if node.parallel_worker else node._kind_

        def label(routes: tuple[Any, ...] | None) -> str | None:
            return (
                ", ".join("default" if route == DEFAULT_ROUTE else str(route) for route in routes) if routes else None
            )

        return {
            "nodes": [{"name": shown(name), "kind": kind(node)} for name, node in self._graph_.nodes.items()],
            "edges": [
                {"source": shown(link.source), "target": link.target, "label": label(link.routes)}
                for link in self._graph_.links()
            ],
        }


def flow_input_type(node: BaseNode) -> Any:
    kind = node._flow_input_type_() if isinstance(node, Workflow) else node._input_type_()
    return list[kind] if kind and node.parallel_worker else kind  # type: ignore[valid-type]


class _Walk:
    """One execution of a graph. Values pass through it unopened."""

    def __init__(self, workflow: Workflow, instance: Instance) -> None:
        self.workflow, self.graph, self.instance = workflow, workflow._graph_, instance
        self.triggers: dict[str, collections.deque[Any]] = collections.defaultdict(collections.deque)
        self.running: set[str] = set()
        self.arrived: dict[str, dict[str, Any]] = collections.defaultdict(dict)
        self.unused: dict[str, set[str]] = collections.defaultdict(set)
        self.outputs: dict[str, Packed] = {}
        self.finished: asyncio.Queue[tuple[str, Completion]] = asyncio.Queue()

    async def run(self, value: Any) -> None:
        for target in self.graph.targets(START.name, None) if self.graph.nodes else ():
            self.trigger(START.name, target, value)
        while self.running:
            name, done = await self.finished.get()
            self.running.remove(name)
            self.follow(name, self.instance.open(done))
            self.launch(name)
        for join, unused in self.unused.items():
            if unused:
                awaited = (
                    self.graph.renewed[join] - unused | set(self.graph.predecessors[join]) - self.arrived[join].keys()
                )
                self.warn(f"the join {join} never fired: it still waits for {', '.join(sorted(awaited))}")
        if len(self.outputs) > 1:
            raise WorkflowDataError(
                f"{self.workflow.name} can have one output, but the terminal nodes {' and '.join(self.outputs)} each "
                "gave one. Lead them into a JoinNode."
            )
        self.instance.set_output(next(iter(self.outputs.values()), None))

    def follow(self, name: str, result: Result) -> None:
        if not self.graph.outgoing[name]:
            if result.output != NOTHING:
                self.outputs[name] = result.output
        elif result != (NOTHING, None) or not self.graph.nodes[name].wait_for_output:
            targets = self.graph.targets(name, result.route)
            if not targets and not self.graph.only_loops(name):
                gave = "no route" if result.route is None else f"the route {result.route!r}"
                self.warn(f"{name} gave {gave}, which matches no edge, so its branch ended")
            for target in targets:
                self.trigger(name, target, result.output)

    def trigger(self, source: str, target: str, value: Any) -> None:
        if target in self.graph.renewed:
            arrived, unused = self.arrived[target], self.unused[target]
            arrived[source] = value
            unused.add(source)
            if len(arrived) < len(self.graph.predecessors[target]) or not self.graph.renewed[target] <= unused:
                return
            value = {name: arrived[name] for name in self.graph.predecessors[target]}
            unused.clear()
        self.triggers[target].append(value)
        self.launch(target)

    def launch(self, name: str) -> None:
        if name not in self.running and self.triggers[name]:
            self.running.add(name)
            child = self.instance.child(self.workflow._member_(name), self.triggers[name].popleft())
            self.instance.replay.listen(child, functools.partial(self.on_done, name))

    def on_done(self, name: str, done: Completion) -> None:
        self.finished.put_nowait((name, done))

    def warn(self, text: str) -> None:
        self.instance.say("warning", f"In {self.workflow.name}, {text}.")
