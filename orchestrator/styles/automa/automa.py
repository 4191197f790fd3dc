"""`GraphAutoma`, and the nodes that stand for it and for its workers."""

import asyncio
import contextlib
import copy
import dataclasses
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, Self, Unpack

from orchestrator.authoring.decorator import as_node
from orchestrator.authoring.definition import is_async
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import MissingCodeError, WorkflowDataError
from orchestrator.replay.awaiting import must_await
from orchestrator.styles.asking import make_question
from orchestrator.styles.automa import session, workers
from orchestrator.styles.automa.arguments import Call, as_call, as_input, bind, input_type, unknown_keywords
from orchestrator.styles.automa.errors import AutomaDeclarationError, AutomaRuntimeError
from orchestrator.styles.automa.graph import AUTOMA, F, Graph, InOrder, Options, Worker, checked
from orchestrator.styles.automa.interaction import Event, Feedback, InteractionFeedback, Snapshot
from orchestrator.styles.automa.rounds import Rounds
from orchestrator.styles.automa.workers import Edit
from orchestrator.styles.flow import Flow, FlowNode, build
from orchestrator.styles.invocation import Invocation, InvocationNode, invocation_of
from orchestrator.styles.messages import as_message
from orchestrator.styles.remote import Remote, as_child

_Answers = InteractionFeedback | Sequence[InteractionFeedback] | None


class GraphAutoma(Flow):
    """Subclass it, and mark methods with `@worker`. A subclass at the top level of a module is a flow."""

    _flow_graph_: Graph
    _flow_run_: str | None = None
    """The run that this object was loaded for."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._flow_graph_ = Graph(cls)

    def __init__(self, name: str | None = None, thread_pool: None = None, running_options: None = None) -> None:
        """`name` is the object's own. The flow is known by its class's name."""
        if thread_pool is not None or running_options is not None:
            raise AutomaDeclarationError("Each worker is a recorded task: remove thread_pool and running_options.")
        self._flow_name = name

    @property
    def name(self) -> str:
        return vars(self).get("name") or vars(self).get("_flow_name") or type(self).__name__

    @name.setter
    def name(self, name: str) -> None:
        vars(self)["name"] = name

    # Building the graph.

    def add_worker(self, key: str, worker: Any, **options: Unpack[Options]) -> None:
        """Add a `Worker`, or nest another automa, a flow of any style or a node. `options` are those of `@worker`."""
        made = worker() if isinstance(worker, type) and issubclass(worker, GraphAutoma | workers.Worker) else worker
        if isinstance(made, workers.Worker):
            added = Worker(key, made._flow_method_(), **checked(options))
        else:
            as_node(made)
            added = Worker(key, nested=made, **checked(options))
        with self._flow_editing(lambda: Edit.adding("add_worker", key, made, dict(options))) as graph:
            graph.add(added)

    def add_func_as_worker(self, key: str, func: Callable[..., Any], **options: Unpack[Options]) -> None:
        """The function does not get the automa, unless a parameter's default is `System("automa")`."""
        with self._flow_editing(lambda: Edit.adding("add_func_as_worker", key, func, dict(options))) as graph:
            graph.add(Worker(key, func, **checked(options)))

    def worker(self, *, key: str | None = None, **options: Unpack[Options]) -> Callable[[F], F]:
        """`add_func_as_worker` as a decorator."""

        def add(function: F) -> F:
            self.add_func_as_worker(key or function.__name__, function, **options)
            return function

        return add

    def add_dependency(self, key: str, dependency: str) -> None:
        """Make the worker `key` wait for another too."""
        with self._flow_editing(lambda: Edit("add_dependency", key, {"dependency": dependency})) as graph:
            if key not in graph.workers:
                raise AutomaDeclarationError(f"add_dependency was given {graph.unknown(key)}")
            known = graph.workers[key]
            graph.workers[key] = dataclasses.replace(known, dependencies=[*known.dependencies, dependency])

    def remove_worker(self, key: str) -> None:
        """Those that depended on it no longer do."""
        with self._flow_editing(lambda: Edit("remove_worker", key, {})) as graph:
            if graph.workers.pop(key, None) is None:
                raise AutomaDeclarationError(f"remove_worker was given {graph.unknown(key)}")
            for each in graph.successors(key):
                left = [other for other in each.dependencies if other != key]
                graph.workers[each.key] = dataclasses.replace(each, dependencies=left)

    def all_workers(self) -> list[str]:
        return list(self._flow_graph_.workers)

    @contextlib.contextmanager
    def _flow_editing(self, describe: Callable[[], Edit]) -> Iterator[Graph]:
        """What `__init__` does is done again by building the object. What comes later has to travel with the run."""
        if type(self) is GraphAutoma:
            raise AutomaDeclarationError(
                "A flow is known by its class. Write `class Name(GraphAutoma): pass` at the top level of a module, "
                "and add the workers to a Name()."
            )
        if "_flow_invocation_" in vars(self) or self._flow_run_:
            raise AutomaDeclarationError(
                "The graph is fixed once its run has started, so add workers in __init__ or before arun. "
                "To choose a path while it runs, use ferry_to."
            )
        edits = [describe()] if "_flow_built_" in vars(self) else []
        if "_flow_graph_" not in vars(self):
            self._flow_graph_ = copy.copy(self._flow_graph_)
            self._flow_graph_.workers = dict(self._flow_graph_.workers)
        yield self._flow_graph_
        self._flow_edits_ = (*self._flow_edits_, *edits)

    # Inside a worker.

    @property
    def idempotency_key(self) -> str:
        """Unique to this call of this worker. The same on every attempt, after a crash and after an answer."""
        return str(invocation_of(self, "idempotency_key").memo["key"])

    def ferry_to(self, key: str, /, *args: Any, **kwargs: Any) -> None:
        """Run the worker `key` in the next round, whatever it depends on. The caller goes on."""
        invocation = invocation_of(self, "ferry_to")
        if key not in self._flow_graph_.workers:
            raise AutomaRuntimeError(f"{invocation.name} jumps to {self._flow_graph_.unknown(key)}")
        invocation.send({"key": key, "args": list(args), "kwargs": kwargs}, f"What {invocation.name} ferries to {key}")

    def post_event(self, event: Event) -> None:
        """Add a message to the run, which `arun` gives to the registered handlers."""
        instance = invocation_of(self, "post_event").instance
        instance.say("message", as_message(instance, event))

    def get_local_space(self, runtime_context: None = None) -> dict[str, Any]:
        """A dict of the running worker's own, which lasts for the run."""
        invocation = invocation_of(self, "get_local_space")
        if "_flow_space" not in vars(self):
            self._flow_space: dict[str, Any] = {}
            invocation.keep(f"space of {invocation.name}", self._flow_space)
        return self._flow_space

    def interact_with_human(self, event: Event, **options: Any) -> InteractionFeedback:
        """Ask a person. The worker ends here, and runs again from the top once there is an answer.

        `options` are those of `RequestInput`, such as `message`, `response_schema` and `roles`.
        """
        answer = self._flow_ask(event, options, connected=False)
        return InteractionFeedback(interaction_id=answer["id"], data=answer["value"])

    def request_feedback(self, event: Event, timeout: float | None = None, **options: Any) -> Feedback:
        """The same, but `arun` stays and calls a registered handler. Raises `TimeoutError` after `timeout` seconds."""
        return Feedback(data=self._flow_ask(event, options | {"timeout": timeout}, connected=True)["value"])

    @must_await
    async def request_feedback_async(self, event: Event, timeout: float | None = None, **options: Any) -> Feedback:
        return self.request_feedback(event, timeout, **options)

    def _flow_ask(self, event: Event, options: dict[str, Any], connected: bool) -> dict[str, Any]:
        invocation = invocation_of(self, "Asking a person")
        if not isinstance(event, Event) or "payload" in options:
            raise AutomaRuntimeError(
                f"{invocation.name} must put what it shows in an automa.Event(event_type=..., data=...)."
            )
        message = (
            event.data if isinstance(event.data, str) else event.event_type or f"{invocation.name} waits for an answer"
        )
        question = make_question(
            invocation.instance, {"connected": connected}, {"message": message, "payload": event} | options
        )
        return invocation.ask(str(event.event_type), question)

    # Running it.

    def register_event_handler(self, event_type: str | None, event_handler: session.Handler) -> None:
        """`event_handler(event, feedback_sender)` runs in the process that awaits `arun`. None stands for any type."""
        vars(self).setdefault("_flow_handlers", {})[event_type] = event_handler

    def unregister_event_handler(self, event_type: str | None) -> None:
        vars(self).get("_flow_handlers", {}).pop(event_type, None)

    @classmethod
    def load_from_snapshot(cls, snapshot: Snapshot) -> Self:
        """An object whose `arun` goes on with the snapshot's run, from wherever that is now."""
        automa = cls.__new__(cls)
        automa._flow_run_ = session.run_in(snapshot)
        return automa

    async def arun(
        self, *args: Any, feedback_data: _Answers = None, interaction_feedback: _Answers = None, **kwargs: Any
    ) -> Any:
        """Run on the workers and give the output. Raises `InteractionException` once only people are awaited."""
        given: list[Any] = [each for each in (feedback_data, interaction_feedback) if each is not None]
        answers = [answer for each in given for answer in (each if isinstance(each, list | tuple) else [each])]
        if not all(isinstance(answer, InteractionFeedback) for answer in answers):
            raise WorkflowDataError(
                "Feedback is an InteractionFeedback(interaction_id=..., data=...), or a list of them."
            )
        if given or self._flow_run_:
            if args or kwargs or not (answers or self._flow_run_):
                raise WorkflowDataError("To go on with a run, give arun its feedback only. The run keeps its input.")
            remote, cursor = await asyncio.to_thread(session.resume, type(self), self._flow_run_, answers)
        else:
            graph = self._flow_checked_()
            if unknown := unknown_keywords(graph, kwargs):
                raise WorkflowDataError(f"No worker of {graph.name} takes {', '.join(unknown)}.")
            if any(isinstance(value, InOrder) for value in kwargs.values()):
                raise WorkflowDataError("Give InOrder by position: a keyword reaches every worker that names it.")
            value = as_input(Call(list(args), kwargs))
            if (child := as_child(self, value, None)) is not None:
                return await child
            remote, cursor = await asyncio.to_thread(Remote.start, self, value, None), None
        return await session.follow(remote, vars(self).get("_flow_handlers", {}), cursor)

    def _flow_checked_(self) -> Graph:
        if type(self) is GraphAutoma:
            raise AutomaDeclarationError("Subclass GraphAutoma, and mark methods with @worker.")
        self._flow_graph_.validate()
        for each in self._flow_graph_.workers.values():
            if isinstance(each.nested, GraphAutoma):
                each.nested._flow_checked_()
        return self._flow_graph_

    @classmethod
    def _flow_make_node(cls, **fields: Any) -> FlowNode:
        return AutomaNode(members={key: _node(cls, each) for key, each in cls._flow_graph_.workers.items()}, **fields)


def _node(cls: type[Flow], worker: Worker) -> BaseNode:
    return WorkerNode(name=worker.key, flow_class=cls, **worker.node_options)


class WorkerNode(InvocationNode):
    def _is_plain_function_(self) -> bool:
        """One that was added while the automa ran is taken to be."""
        declared: Worker | None = self.flow_class._flow_graph_.workers.get(self.name)  # type: ignore[attr-defined]
        return not (declared and is_async(declared.function))

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None] | None:
        invocation = Invocation(instance, self.flow_class, arguments["node_input"])
        worker: Worker | None = invocation.flow._flow_graph_.workers.get(self.name)
        if worker is None or (function := worker.function) is None:
            raise MissingCodeError(f"{self.flow_class.__name__} has no worker {self.name}")
        if isinstance(holder := getattr(function, "__self__", None), workers.Worker):
            holder._flow_parent_ = invocation.flow
            invocation.keep(f"worker {self.name}", holder)
        outputs = invocation.work.get("outputs", {}) | {AUTOMA: invocation.flow}
        args, kwargs = bind(worker, invocation.work | {"outputs": outputs})
        args = [invocation.flow, *args] if worker.is_method else args
        return invocation.run(lambda: function(*args, **kwargs), lambda result: {"value": result})


class AutomaNode(FlowNode):
    flow_class: type[GraphAutoma]

    @property
    def _is_flow_(self) -> bool:  # type: ignore[override]
        """Workers may also be added by a constructor, or to an object. Only an empty base class is no flow."""
        cls = self.flow_class
        return bool(self.members) or cls.__init__ is not GraphAutoma.__init__ or not cls.__subclasses__()

    def _graph(self) -> Graph:
        """With what `__init__` adds, if it runs as things stand. If it does not, runs say why."""
        with contextlib.suppress(Exception):
            graph: Graph = build(self.flow_class, self.setup or {})._flow_graph_
            return graph
        return self.flow_class._flow_graph_

    def _input_type_(self) -> Any:
        return input_type(self._graph())

    def _outline_(self) -> dict[str, Any]:
        return self._graph().outline()

    def _shared(self, flow: GraphAutoma) -> dict[str, Any]:
        flow._flow_checked_()
        return {}

    async def _drive(self, instance: Instance, setup: dict[str, Any], shared: dict[str, Any], given: Any) -> None:
        def node_of(worker: Worker) -> BaseNode:
            if worker.key in self.members:
                return self.members[worker.key]
            # As options of a copy, so that changing them leaves open runs matching their history.
            return WorkerNode(name=worker.key, flow_class=self.flow_class)._derive_(**worker.node_options)

        graph = build(self.flow_class, setup)._flow_graph_
        instance.set_output(await Rounds(instance, setup, shared, graph, node_of).run(as_call(graph, given)))
