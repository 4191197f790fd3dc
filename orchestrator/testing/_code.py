"""The code under test: which modules are loaded, which nodes are replaced, and which have run."""

import copy
import dataclasses
import difflib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, Optional

from orchestrator.authoring.catalog import Catalog
from orchestrator.authoring.decorator import as_node
from orchestrator.authoring.function import FunctionNode, Signature
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import NotFoundError

_KEPT_OPTIONS = (
    "name", "rerun_on_resume", "wait_for_output", "retry_config", "timeout", "input_schema", "state_schema",
    "require_confirmation", "undo", "limits",
)  # fmt: skip


def load(modules: Sequence[str | ModuleType]) -> Catalog:
    """As a worker loads them, but a module of the tests stands alone: its neighbours may use the same flow names."""
    names = [name for name in modules if isinstance(name, str) and not _is_test_code(name)]
    Catalog.load(names)
    alone = [importlib.import_module(m) if isinstance(m, str) else m for m in modules if m not in names]
    packages = {name.partition(".")[0] for name in names}
    catalog = Catalog({*alone, *(m for name, m in list(sys.modules.items()) if name.partition(".")[0] in packages)})
    own = {id(value) for module in alone for value in vars(module).values()}
    for name, found in catalog.flows.items():
        catalog.flows[name] = {path: flow for path, flow in found.items() if id(flow) in own} or found
    return catalog


def _is_test_code(name: str) -> bool:
    return name.partition(".")[0] in ("test", "tests") or name.rpartition(".")[2].startswith("test_")


def matcher(target: Any) -> Callable[[BaseNode], bool]:
    """A function stands for every node that was made from it; a name or any other node for those of that name."""
    if isinstance(target, str):
        return lambda node: node.name == target
    wanted = as_node(target)
    if isinstance(wanted, FunctionNode):
        exact = wanted.name != wanted.func.__name__
        return lambda node: getattr(node, "func", None) is wanted.func and (not exact or node.name == wanted.name)
    return lambda node: node.name == wanted.name


def require_name(name: str, catalog: Catalog, seen: Iterable[BaseNode]) -> None:
    """A misspelt name would let the real node run, or make a test of its calls pass for no reason."""
    nodes, ahead = set(), [*catalog.nodes.values(), *seen]
    while ahead:
        if (node := ahead.pop()) not in nodes:
            nodes.add(node)
            ahead += node._parts_().values()
    names = {node.name for node in nodes} | {function.__name__ for function in catalog.functions.values()}
    if name not in names:
        near = difflib.get_close_matches(name, names, 3)
        hint = f"Did you mean {' or '.join(near)}?" if near else "Pass the node or its function instead."
        raise NotFoundError(f"The loaded code has no node named {name!r}. {hint}")


@dataclasses.dataclass(frozen=True)
class Call:
    node: BaseNode
    instance: Instance


class Watch:
    """Stands between catalogs and the engine."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._stand_ins: list[tuple[Callable[[BaseNode], bool], Any]] = []

    def replace(self, target: Any, stand_in: Any) -> None:
        self._stand_ins.insert(0, (matcher(target), stand_in))

    def over(self, catalog: Catalog) -> Catalog:
        """Only what is run changes. Parents still call the real nodes, so the history is the real one."""
        watched = copy.copy(catalog)

        def resolve(spec: str) -> tuple[BaseNode, bool, Any]:
            node, given, schema = catalog.resolve(spec)
            return node if node.parallel_worker else self._watched(node), given, schema

        watched.resolve = functools.lru_cache(maxsize=None)(resolve)
        return watched

    def _watched(self, real: BaseNode) -> BaseNode:
        node = next((_standing_in(real, other) for matches, other in self._stand_ins if matches(real)), real)

        def start(instance: Instance, arguments: dict[str, Any]) -> Any:
            if not instance.replay.recorder.replaying:
                self.calls.append(Call(real, instance))
            return node._start_(instance, arguments)

        twin = copy.copy(node)
        twin._memo_ = node._memo_
        vars(twin)["_start_"] = start
        return twin


def _standing_in(real: BaseNode, stand_in: Any) -> BaseNode:
    if isinstance(stand_in, FunctionNode):
        stand_in = stand_in.func
    elif isinstance(stand_in, BaseNode) or inspect.getattr_static(stand_in, "__orchestrator_node__", None):
        return as_node(stand_in).model_copy(update={"name": real.name, "undo": real.undo, "limits": real.limits})
    function = stand_in if inspect.isfunction(stand_in) else _as_function(stand_in)
    options = {name: getattr(real, name) for name in _KEPT_OPTIONS}
    # Unchecked, because a stand-in may be a lambda or a closure: no other process has to find it.
    node: BaseNode = FunctionNode.model_construct(func=function, output_schema=real._output_type_(), **options)
    signature = Signature.of(function)
    if signature.receiver and (receiver := signature.parameters[signature.receiver]).annotation is None:
        signature.parameters[receiver.name] = receiver.replace(annotation=_received_type(real))
    node._memo_["signature"] = signature
    return node


def _received_type(real: BaseNode) -> Any:
    """Optional, since the real node may fill its first parameter from state and have no input."""
    kind = real._input_type_()
    return kind and Optional[kind]  # noqa: UP045  (not every annotation has `|`)


def _as_function(stand_in: Any) -> Callable[..., Any]:
    def call(node_input):  # type: ignore[no-untyped-def]
        if isinstance(stand_in, BaseException):
            raise stand_in
        return stand_in(node_input) if callable(stand_in) else stand_in

    return call
