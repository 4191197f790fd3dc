"""Read JSON that came from outside. What Python would let pass, a repeated key or NaN, is a `ValueError`."""

import json
import math
from collections.abc import Callable
from typing import Any, NoReturn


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
