"""Reading and changing limits from outside."""

import datetime as dt
import decimal
import math
import numbers
from typing import Any

from orchestrator.client.models import LimitInfo, LimitValues
from orchestrator.errors import NotFoundError, WorkflowDataError
from orchestrator.store import limits
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands, limiting
from orchestrator.store.protocol.records import LimitRule
from orchestrator.values.digest import dumps
from orchestrator.values.names import check_name, did_you_mean


def all_limits(store: Store) -> list[LimitInfo]:
    return [
        LimitInfo(
            name=name,
            **_values(load.rule),
            paused=load.rule.get("paused", False),
            running=load.running,
            waiting=load.waiting,
            declared=LimitValues(**_values(load.record["declared"])) if "declared" in load.record else None,
            changed="set" in load.record,
        )
        for name, load in limits.read(store).items()
    ]


def limit(store: Store, name: str) -> LimitInfo:
    for found in all_limits(store):
        if found.name == name:
            return found
    raise no_such_limit(store, name)


def _values(rule: LimitRule) -> dict[str, Any]:
    return {"rate": rule.get("rate"), "per": rule["per_ms"] / 1000, "concurrency": rule.get("concurrency")}


def _number(value: Any, name: str, least: float, most: float) -> float:
    is_number = isinstance(value, numbers.Real | decimal.Decimal) and not isinstance(value, bool)
    if not is_number or value != value or not least <= value <= most:
        hint = " To stop everything, pause the limit." if is_number and value == 0 else ""
        raise WorkflowDataError(f"{name} must be a number from {least:g} to {most:,}, not {value!r:.40}.{hint}")
    return float(f"{float(value):.14g}")


def set_limit(
    store: Store,
    name: str,
    rate: float | decimal.Decimal | None = None,
    per: float | dt.timedelta | None = None,
    concurrency: float | None = None,
    paused: bool | None = None,
    by: str | None = None,
) -> None:
    changes: LimitRule = {}
    if rate is not None:
        # Below 1, every node of the usual cost would fail. A slow rate is a long `per`.
        changes["rate"] = _number(rate, "rate", 1, limiting.LARGEST_RATE)
    if per is not None:
        seconds = per.total_seconds() if isinstance(per, dt.timedelta) else per
        changes["per_ms"] = math.ceil(round(_number(seconds, "per", 0.001, limiting.LONGEST_PER) * 1000, 6))
    if concurrency is not None:
        if _number(concurrency, "concurrency", 1, limiting.LARGEST_RATE) % 1:
            raise WorkflowDataError(f"concurrency must be a whole number, not {concurrency}.")
        changes["concurrency"] = int(concurrency)
    if paused is not None:
        if not isinstance(paused, bool):
            raise WorkflowDataError(f"paused must be True or False, not {paused!r:.40}.")
        changes["paused"] = paused
    if not changes:
        raise WorkflowDataError("Nothing was changed. Give a rate, per, concurrency or paused.")
    shown: dict[str, Any] = dict(changes)
    if "per_ms" in shown:
        shown["per"] = shown.pop("per_ms") / 1000
    _change(store, name, changes, shown, by)


def reset_limit(store: Store, name: str, by: str | None) -> None:
    _change(store, name, None, {}, by)


def _change(store: Store, name: str, changes: LimitRule | None, shown: dict[str, Any], by: str | None) -> None:
    check_name(by, "by")
    if not isinstance(name, str) or not limiting.NAME.fullmatch(name):
        raise no_such_limit(store, name)
    command = commands.SetLimit(name=name, changes=changes, detail=dumps({"subject": name} | shown), by=by)
    if "refused" in store.call(command)[0]:
        raise no_such_limit(store, name)


def no_such_limit(store: Store, name: Any) -> NotFoundError:
    known = list(limits.read(store))
    hint = did_you_mean(str(name), known) or f"The limits are: {', '.join(known[:20]) or 'none'}."
    return NotFoundError(f"No worker has declared a limit named {name!r:.120}. {hint}")
