"""Run by the release's Python: what it stores for each sample, and what it reads from the texts on standard input."""

import json
import sys
from pathlib import Path

import httpx  # noqa: F401  One of the errors is of its class.

from orchestrator.values.codec import Packed, fingerprint, pack, plain, unpack
from orchestrator.values.failures import Failure, capture, restore
from orchestrator.values.sensitive import Secrets

sys.path.append(str(Path(__file__).parents[2]))

from tests.values.samples import STORABLE, TIMES, described, mixed


def stored(value):
    try:
        packed = pack(value, "It")
        found = {"text": packed.text, "fingerprint": fingerprint(value), "plain": plain(packed)}
        return found | {"opened": fingerprint(unpack(packed))}
    except Exception:
        return None


def reading(text, value):
    plain(Packed(text), ["cents"])
    try:
        return "right" if described(unpack(Packed(text))) == described(value) else "wrong"
    except Exception as error:
        return type(error).__name__


given = json.load(sys.stdin)
values = mixed(300, STORABLE, TIMES)
error = OSError(2, "No such file", "a.txt")
error.order = {"id": 7}
restored = [restore(Failure.load(text)) for text in given["failures"]]
report = {
    "stored": [stored(value) for value in values],
    "read": [reading(text, value) for text, value in zip(given["values"], values, strict=True)],
    "failure": capture(error, "node", Secrets()).dump(),
    "errors": [[type(error).__name__, str(error), getattr(error, "cents", None)] for error in restored],
}
json.dump(report, sys.stdout)
