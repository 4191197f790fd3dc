"""The parent of a run of an automa: nothing starts until the whole round before it has ended."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.authoring.decorator import as_node
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.replay.journal import Completion
from orchestrator.styles.automa.arguments import Call, as_input, dealt, takes
from orchestrator.styles.automa.errors import AutomaRuntimeError
from orchestrator.styles.automa.graph import ArgsMappingRule, Graph, ResultDispatchingRule, Worker
from orchestrator.styles.driver import Driver, Job

Start = dict[str, Any]
"""The `key` of a worker that is to run, with its `args` and `kwargs`."""


class Rounds(Driver):
    error = AutomaRuntimeError
    remedy = "Make one depend on the other, or return the values and combine them in a later worker."

    def __init__(
        self,
        instance: Instance,
        setup: dict[str, Any],
        shared: dict[str, Any],
        graph: Graph,
        node_of: Callable[[Worker], BaseNode],
    ) -> None:
        super().__init__(instance, setup, shared)
        self.graph, self.node_of = graph, node_of
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, Any] = {}
        self.arrived: dict[str, dict[str, Any]] = {key: {} for key in graph.workers}
        self.output_key: str | None = None

    async def run(self, call: Call) -> Any:
        workers, self.inputs = self.graph.workers, call.kwargs
        starts = dealt(self.graph, call.args)
        while starts:
            ends: list[dict[str, Any]] = [{"sent": []} for _ in starts]
            for start in starts:
                self.schedule(start["key"])
            for start, end in zip(starts, ends, strict=True):
                self.begin(workers[start["key"]], start, end)
            while self.pending:
                await self.advance()
            # In the order of their starting, not of their ending, so that the next round is the same on every run.
            following = [jump for end in ends for jump in end["sent"]]
            for start, end in zip(starts, ends, strict=True):
                following += self.hand_on(workers[start["key"]], end["result"])
            starts = following
        if self.output_key is None and (silent := [key for key, each in workers.items() if each.is_output]):
            self.instance.say(
                "warning", f"In {self.graph.name}, {' or '.join(silent)} never ran, so there is no output."
            )
        return self.outputs.get(self.output_key or "")

    def schedule(self, key: str) -> None:
        if key not in self.graph.workers:
            raise AutomaRuntimeError(f"A recorded jump leads to {self.graph.unknown(key)}")
        if self.graph.workers[key].is_output:
            if self.output_key not in (None, key):
                raise AutomaRuntimeError(
                    f"{self.graph.name} can have one output, but {self.output_key} and {key} would both give one. "
                    "Mark only one with is_output, or choose between them with ferry_to."
                )
            self.output_key = key

    def begin(self, worker: Worker, start: Start, end: dict[str, Any]) -> None:
        inputs = {name: value for name, value in self.inputs.items() if takes(worker, name)}
        if worker.function is None:
            return self.nest(worker, start, inputs, end)
        wanted = [source.key for source in worker.sources.values() if source.key in self.outputs]
        work = start | {"inputs": inputs, "outputs": {key: self.outputs[key] for key in wanted}}
        self.invocation(Job(self.node_of(worker), {k: v for k, v in work.items() if v and k != "key"}), end)

    def invocation(self, job: Job, end: dict[str, Any]) -> None:
        def ended(record: dict[str, Any]) -> None:
            end["sent"] += record["sent"]
            if "pause" in record:
                self.answer(job, record, functools.partial(self.invocation, job, end))
            else:
                end["result"] = record.get("result", {}).get("value")

        self.dispatch(job, self.shared, ended)

    def nest(self, worker: Worker, start: Start, inputs: dict[str, Any], end: dict[str, Any]) -> None:
        def ended(done: Completion) -> None:
            end["result"] = self.output(done)

        args, kwargs = start.get("args", []), inputs | start.get("kwargs", {})
        if hasattr(worker.nested, "_flow_graph_"):
            value = as_input(Call(args, kwargs))
        elif args and kwargs:
            raise AutomaRuntimeError(f"{worker.key} takes one input: give it positions or keywords, not both.")
        else:
            value = args[0] if len(args) == 1 else args or kwargs or (worker.is_start and self.inputs) or None
        self.call(
            as_node(worker.nested)._derive_(name=worker.key, **worker.node_options), value, ended, value is not None
        )

    def hand_on(self, worker: Worker, result: Any) -> list[Start]:
        self.outputs[worker.key] = result
        successors = self.graph.successors(worker.key)
        shares = [result] * len(successors)
        if worker.result_dispatching_rule is ResultDispatchingRule.IN_ORDER:
            if not isinstance(result, list | tuple) or len(result) != len(successors):
                raise AutomaRuntimeError(f"{worker.key} uses IN_ORDER, so it must return a list of {len(successors)}.")
            shares = list(result)
        ready = []
        for each, share in zip(successors, shares, strict=True):
            arrived = self.arrived[each.key]
            arrived[worker.key] = share
            if len(arrived) == len(each.dependencies):
                ready.append({"key": each.key} | _mapped(each, [arrived.pop(key) for key in each.dependencies]))
        return ready


def _mapped(worker: Worker, results: list[Any]) -> dict[str, Any]:
    match worker.args_mapping_rule, results:
        case ArgsMappingRule.AS_IS, _:
            return {"args": results}
        case ArgsMappingRule.MERGE, _:
            return {"args": [results]}
        case ArgsMappingRule.SUPPRESSED, _:
            return {}
        case _, [list() | tuple() as items]:
            return {"args": list(items)}
        case _, [Mapping() as fields]:
            return {"kwargs": dict(fields), "unpacked": True}
    raise AutomaRuntimeError(f"{worker.key} uses UNPACK, so {worker.dependencies[0]} must return a list or a dict.")
