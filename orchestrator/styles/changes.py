"""What one invocation changed in a flow's shared values, key by key, so that disjoint changes merge."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from orchestrator.errors import WorkflowDataError
from orchestrator.values.codec import pack

Path = Sequence[Any]
Change = list[Any]
"""`[path, value]`, or `[path]` for a deletion."""


def difference(
    before: dict[Any, Any], after: dict[Any, Any], whole: Sequence[Path], forced: Sequence[Path], path: Path = ()
) -> Iterator[Change]:
    """A dict at a path in `whole` is one value. A path in `forced` is written even if it seems unchanged."""
    yield from ([[*path, key]] for key in before if key not in after)
    for key, value in after.items():
        old, place = before.get(key, {}), [*path, key]
        in_parts = isinstance(value, dict) and isinstance(old, dict) and (value or key in before)
        if in_parts and (not path or (place not in whole and _keeps_order(old, value))):
            yield from difference(old, value, whole, forced, place)
        elif key not in before or place in forced or stored_text(old) != stored_text(value):
            yield [place, value]


def _keeps_order(before: dict[Any, Any], after: dict[Any, Any]) -> bool:
    """Whether changing `before` key by key would give the keys in the order of `after`."""
    return [key for key in before | after if key in after] == list(after)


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
