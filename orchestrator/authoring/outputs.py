"""Warn of a node whose output could never be stored, before a run finds that out after the node's effects."""

import collections.abc as abc
import dis
import inspect
import itertools
import types
import typing
from collections.abc import Iterable, Iterator
from typing import Any

from orchestrator.authoring.definition import is_function
from orchestrator.authoring.function import FunctionNode, Signature
from orchestrator.authoring.nodes import BaseNode
from orchestrator.values.codec import REMEDY
from orchestrator.values.storable import never_storable

_YIELDING = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


def output_warnings(nodes: Iterable[BaseNode], functions: Iterable[Any]) -> list[str]:
    """`functions` are those of the flows' modules, which may call others as nodes."""
    nodes = list(nodes)
    kinds = {node.name: node.output_schema for node in nodes if node.output_schema}
    declared = [node.func for node in nodes if isinstance(node, FunctionNode) and not node.output_schema]
    for function in (*declared, *(called for caller in functions for called in _called_as_nodes(caller))):
        kinds[f"{function.__module__}.{function.__qualname__}"] = _output_of(function)
    return [
        f"The output of {name} can never be stored: by its annotation it holds {reason}. {REMEDY}."
        for name, kind in sorted(kinds.items())
        if (reason := never_storable(kind))
    ]


def _output_of(function: Any) -> Any:
    try:
        kind = Signature.of(function).returns
    except (AttributeError, SyntaxError, TypeError):  # Reported when the node runs.
        return None
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in _YIELDING:
        return arguments[0] if arguments else None
    return (arguments[-1] if arguments else None) if origin in (abc.Awaitable, abc.Coroutine) else kind


def _called_as_nodes(caller: Any) -> Iterator[Any]:
    """The plain functions that it names as in `ctx.run_node(pay, ...)`."""
    caller = inspect.unwrap(caller)
    codes = [caller.__code__] if inspect.isfunction(caller) else []
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        steps = dis.get_instructions(code) if "run_node" in code.co_names else ()
        for method, first in itertools.pairwise(steps):
            is_named = method.argval == "run_node" and first.opname == "LOAD_GLOBAL"
            if is_named and is_function(called := caller.__globals__.get(first.argval)):
                yield called
