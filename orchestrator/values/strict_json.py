"""Read JSON that came from outside. What Python would let pass, a repeated key or NaN, is a `ValueError`."""

import json
import math
from collections.abc import Callable
from typing import Any, NoReturn

from orchestrator.errors import LimitError

# Bytes alone do not bound the cost: `[],` takes 3 of them, and some 60 once it is read. These leave room for a batch
# of `_ITEMS` rows, and grow with ORCHESTRATOR_MAX_ITEMS.
_ITEMS = 250_000
_CONTAINERS_PER_ITEM = 3
_VALUES_PER_ITEM = 12
_CHUNK = 2**20


def check_size(text: str, what: str, max_items: int = _ITEMS) -> None:
    """Raises LimitError for JSON that holds too many values, without building any. Call it before reading."""
    items = max(max_items, _ITEMS)
    most_containers, most_values = items * _CONTAINERS_PER_ITEM, items * _VALUES_PER_ITEM
    if len(text) <= most_containers:
        return
    text = text.replace("\\\\", "").replace('\\"', "")  # Every quote that is left opens or closes a string.
    containers = commas = in_string = 0
    for start in range(0, len(text), _CHUNK):
        parts = text[start : start + _CHUNK].split('"')
        outside = "".join(parts[in_string::2])
        in_string = (in_string + len(parts) - 1) % 2
        containers += outside.count("[") + outside.count("{")
        commas += outside.count(",")
        if containers > most_containers or commas >= most_values:
            past = f"{most_containers:,} lists and objects" if commas < most_values else f"{most_values:,} values"
            raise LimitError(f"{what} holds more than {past}. Split it into several batches.")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        _refuse_number(text)
    return number


def _refuse_number(text: str) -> NoReturn:
    raise ValueError(f"{text[:40]} is not a number that JSON allows. Replace it")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"an object has the key {key[:40]!r} twice. Keep one")
        found[key] = value
    return found


def decoder(fraction: Callable[[str], Any] = _finite) -> json.JSONDecoder:
    return json.JSONDecoder(parse_float=fraction, parse_constant=_refuse_number, object_pairs_hook=_object)


loads = decoder().decode
