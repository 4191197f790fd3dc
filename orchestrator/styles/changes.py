"""What one turn changed in the values that a flow's turns share, key by key, so that disjoint changes merge."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from orchestrator.errors import WorkflowDataError
from orchestrator.values.codec import pack

Path = Sequence[Any]
Change = list[Any]
"""`[path, value]`, or `[path]` for a deletion."""


def difference(before: dict[Any, Any], after: dict[Any, Any], path: Path = ()) -> Iterator[Change]:
    yield from ([[*path, key]] for key in before if key not in after)
    for key, value in after.items():
        old = before.get(key, {})
        if isinstance(value, dict) and isinstance(old, dict) and (value or key in before):
            yield from difference(old, value, [*path, key])
        elif key not in before or stored_text(old) != stored_text(value):
            yield [[*path, key], value]


def apply(values: dict[Any, Any], change: Change) -> None:
    *parents, last = change[0]
    for key in parents:
        if not isinstance(values.get(key), dict):
            values[key] = {}
        values = values[key]
    if len(change) == 1:
        values.pop(last, None)
    else:
        values[last] = change[1]


def overlap(one: Path, other: Path) -> bool:
    """Whether one of them is the other, or lies inside it."""
    return all(a == b for a, b in zip(one, other, strict=False))


def stored_text(value: Any) -> str | None:
    """None for what cannot be stored whole. A model with private attributes is a client, and would lose them."""
    if isinstance(value, BaseModel) and value.__pydantic_private__:
        return None
    try:
        return pack(value, "A value").text
    except WorkflowDataError:
        return None
