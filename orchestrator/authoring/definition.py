"""The base of everything that a flow is declared with."""

import inspect
from typing import Any

from pydantic import BaseModel, ConfigDict


class Definition(BaseModel):
    """Its fields say all there is to it, so another process can build it again from them."""

    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)


def require_module_level(function: Any) -> None:
    name = getattr(function, "__qualname__", None) or repr(function)
    if not inspect.isfunction(function) or "<" in name:
        raise ValueError(
            f"{name} cannot be a node, because another process could not find it. Use a function defined with `def` "
            "at the top level of a module, not a lambda, closure, partial or bound method, and pass what it needs "
            "as input."
        )
