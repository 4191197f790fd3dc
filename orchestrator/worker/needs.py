"""What an execution needs of its node's limits.

Its parent works that out when it calls, so that it can wait without a worker ever seeing it. Its own first turn makes
sure: the root has no parent, and a parent may have run other code.
"""

import functools
import json
import math
import time
from collections.abc import Callable
from typing import Any

from orchestrator.authoring.convert import convert
from orchestrator.authoring.function import Signature
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.workflow import flow_input_type
from orchestrator.errors import LimitError, MissingCodeError
from orchestrator.store.protocol.commands import Turn
from orchestrator.store.protocol.records import LimitRule
from orchestrator.store.work import Lease
from orchestrator.values.codec import Packed, unpack
from orchestrator.values.digest import digest, dumps
from orchestrator.values.sensitive import Secrets, json_data
from orchestrator.worker.verdict import Verdict, failure

_LONGEST_HOLD_SECONDS = 86400


@functools.cache
def _parameter_type(function: Callable[..., Any]) -> Any:
    return next((parameter.annotation for parameter in Signature.of(function).parameters.values()), None)


def _input_type(node: BaseNode) -> Any:
    if "input type" not in node._memo_:
        node._memo_["input type"] = flow_input_type(node)
    return node._memo_["input type"]


def of(node: BaseNode, input: str, depth: int, secrets: Secrets | None = None) -> str:
    """As `ExecutionRecord.needs`. Raises what a key or cost function raises."""

    def apply(function: Callable[[Any], Any]) -> Any:
        kind = _parameter_type(function) or _input_type(node)
        return function(convert(kind, unpack(Packed(input), secrets), parse_text=depth <= 1))

    needs = []
    for limit in node._own_limits_():
        key = "" if limit.key is None else _key_digest(limit.name, apply(limit.key))
        cost = 1 if limit.cost is None else limit._checked_cost_(apply(limit.cost))
        needs.append(f"{limit.name}:{key}={cost:.15g}")
    return " ".join(sorted(needs))


def _key_digest(name: str, key: Any) -> str:
    """7 and "7" are one key, as are an enum and its value: one merchant may come in both forms."""
    try:
        data = json_data(key)
    except ValueError:
        raise LimitError(
            f"The key of the limit {name} is a {type(key).__name__}. Give text, a number or a tuple."
        ) from None
    if isinstance(key, set | frozenset):
        data.sort(key=str)
    return digest(data if isinstance(data, str) else json.dumps(data, sort_keys=True))


@functools.lru_cache(maxsize=4096)
def guarded(spec: str) -> str:
    """A worker of the first release would run the node past its limits. It finds no code for this, and hands it on."""
    fields = json.loads(spec)
    return dumps({"limited": fields["node"]} | fields | {"node": {"ref": "with limits"}})


def declarations(node: BaseNode) -> dict[str, LimitRule]:
    return {limit.name: limit._rule_() for limit in node._own_limits_()}


def unmet(node: BaseNode, lease: Lease, secrets: Secrets) -> Verdict | None:
    """What becomes of a leased execution that is about to begin, if it has no permit for each of its limits."""
    record = lease.execution
    if "unfit" in record:
        return failure(
            node, lease, LimitError(f"{node.name} {record['unfit']}, then retry the run."), secrets, retryable=False
        )
    recorded = _by_name(record.get("needs", ""))
    if all(limit.name in recorded for limit in node._own_limits_()):
        return None
    try:
        found = _by_name(of(node, lease.input, record["depth"], secrets))
    except MissingCodeError:
        raise
    except Exception as error:
        return failure(node, lease, error, secrets, retryable=False)
    # What other code has recorded stays, so that two versions never undo each other's.
    needs, spec = " ".join(sorted((found | recorded).values())), guarded(lease.spec)
    return Verdict("limited", {"needs": needs, "limits": declarations(node), "specs": {digest(spec): spec}})


def _by_name(needs: str) -> dict[str, str]:
    return {need.partition(":")[0]: need for need in needs.split()}


def report(began: float | None, error: BaseException | None) -> Turn:
    """When the body began, and how long its error asks everyone to wait."""
    turn: Turn = {} if began is None else {"began_ms": int((time.monotonic() - began) * 1000)}
    asked = getattr(error, "retry_after", None)
    if isinstance(asked, int | float) and asked > 0:
        turn["hold_ms"] = math.ceil(min(asked, _LONGEST_HOLD_SECONDS) * 1000)
    return turn
