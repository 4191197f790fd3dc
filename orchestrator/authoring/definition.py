"""The base of everything that a flow is declared with."""

import functools
import inspect
import itertools
from typing import Any

from pydantic import BaseModel, ConfigDict

_CACHED = type(functools.cache(len))


class Definition(BaseModel):
    """Its fields say all there is to it, so another process can build it again from them."""

    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)


def is_function(value: Any) -> bool:
    """Or an object that a decorator such as `lru_cache` has put in a function's place, under its name."""
    if inspect.isfunction(value):
        return True
    # Read without asking the object: a module may hold lazy proxies and clients, which answer to any name.
    wrapped = callable(value) and inspect.getattr_static(value, "__wrapped__", None)
    named = wrapped and isinstance(inspect.getattr_static(value, "__qualname__", None), str)
    return bool(named) and type(value).__hash__ is not None and is_function(wrapped)


def layers(function: Any) -> list[Any]:
    """The function, and those that its decorators have wrapped."""
    found = [function]
    while (inner := getattr(found[-1], "__wrapped__", None)) and inner not in found:
        found.append(inner)
    return found


def is_async(function: Any) -> bool:
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in layers(function))


def require_module_level(function: Any) -> None:
    name = getattr(function, "__qualname__", None) or repr(function)
    if not is_function(function) or "<" in name:
        raise ValueError(
            f"{name} cannot be a node, because another process could not find it. Use a function defined with `def` "
            "at the top level of a module, not a lambda, closure, partial or bound method, and pass what it needs "
            "as input. A decorator must keep the function's name, with functools.wraps."
        )
    for layer, inner in itertools.pairwise(layers(function)):
        once = inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner)
        if isinstance(layer, _CACHED) and (once or inspect.isgeneratorfunction(inner)):
            raise ValueError(
                f"{name} cannot be a node, because its cache would hand out a coroutine or generator that has "
                "already run. Remove the cache, or put it on a plain function that the node calls."
            )
