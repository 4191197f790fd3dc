"""A batch's items: from its output once it has completed, and until then from the children of its widest parent."""

import collections
import dataclasses
import functools
import json
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from orchestrator.batchfiles.results import Results, Row, alarm, is_failure, outcome_field, results_of
from orchestrator.client.models import Flow
from orchestrator.client.views import Views
from orchestrator.errors import ConflictError
from orchestrator.store import queries
from orchestrator.store.protocol.keys import ROOT
from orchestrator.store.protocol.records import ExecutionRecord, RunRecord
from orchestrator.store.protocol.statuses import ENDED, STATUSES, WAITING
from orchestrator.values.codec import Packed, plain
from orchestrator.values.display import UNDECLARED, Amount, Display, add_up, fields_of

_READ = 1000
_KEPT = 8
_INTERRUPTED = "Stopped after it had begun, so it may have had its effect"


@dataclasses.dataclass(frozen=True)
class Item:
    outcome: str
    row: Row
    """As it is downloaded."""

    @functools.cached_property
    def fields(self) -> Row:
        return self.row | fields_of(self.row)

    @functools.cached_property
    def text(self) -> str:
        return "\n".join(str(value) for value in self.row.values() if value is not None).casefold()


@dataclasses.dataclass(frozen=True)
class Total:
    outcome: str
    count: int
    amounts: list[Amount]


@dataclasses.dataclass
class Batch:
    items: list[Item]
    display: Display
    field: str
    """The one that holds the outcome."""
    results: Results | None = None
    """Of the output. Until there is one, the flow may still revise an outcome."""

    @functools.cached_property
    def totals(self) -> list[Total]:
        """The bad outcomes first. The money of an item that has several rows counts once."""
        counts = collections.Counter(item.outcome for item in self.items)
        amounts, seen = collections.defaultdict(list), set()
        for number, item in enumerate(self.items if self.display.money else ()):
            if (name := str(item.fields.get(self.display.key or "", number))) not in seen:
                seen.add(name)
                if amount := self.display._amount_(item.fields):
                    amounts[item.outcome].append(amount)
        totals = (Total(outcome, count, add_up(amounts[outcome])) for outcome, count in counts.items())
        return sorted(totals, key=lambda total: (not self.display._trouble_(total.outcome), total.outcome))

    @functools.cached_property
    def bad(self) -> collections.Counter[str]:
        """How many items are "failed", and how many "unknown"."""
        counts: collections.Counter[str] = collections.Counter()
        for total in self.totals:
            if trouble := self.display._trouble_(total.outcome):
                counts[trouble] += total.count
        return counts

    @property
    def alarm(self) -> str | None:
        return alarm(self.bad, len(self.items))

    @functools.cached_property
    def columns(self) -> list[str]:
        present = dict.fromkeys(name for item in self.items for name in item.row)
        return list(
            dict.fromkeys([*self.display.columns, *({"error"} & present.keys())] if self.display.columns else present)
        )

    def matching(self, outcome: str = "", search: str = "") -> list[Item]:
        words = search.casefold().split()
        found = [item for item in self.items if item.outcome == outcome] if outcome else self.items
        return [item for item in found if all(word in item.text for word in words)] if words else found

    def rows(self, items: Iterable[Item]) -> list[Row]:
        """For a spreadsheet: beside `amount_cents` stands `amount`."""
        minor = {name: name.removesuffix("_cents") for name, money in self.display.money.items() if money.cents}
        rows = []
        for item in items:
            amounts = {short: self.display._amount_(item.fields, name) for name, short in minor.items()}
            rows.append(item.row | {name: a and f"{a.value:f}" for name, a in amounts.items() if name not in item.row})
        return rows


@dataclasses.dataclass
class _Child:
    id: str
    record: str = ""
    item: Item | None = None
    completed: bool = False


@dataclasses.dataclass
class _Kept:
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    run: RunRecord | None = None
    batch: Batch | None = None
    calling: object = None
    """While this stays the same, a child that has completed does too."""
    children: list[_Child] = dataclasses.field(default_factory=list)


def no_items(run_id: str) -> ConflictError:
    return ConflictError(f"The run {run_id!r} has no items. It is no batch, has not begun, or was erased.")


class Batches:
    """It keeps the latest few, and reads only the children that may have changed."""

    def __init__(self, views: Views) -> None:
        self._views = views
        self._kept = functools.lru_cache(_KEPT)(lambda *_: _Kept())

    def of(self, run_id: str, flow: Flow | None) -> Batch | None:
        """None if the run is no batch, or has no items yet."""
        run, display = self._views.record(run_id)[0], flow.display if flow else UNDECLARED
        if "erased" in run:
            return None
        kept = self._kept(run_id, run["nonce"], display.model_dump_json(), queries.sensitive_names(self._views.store))
        with kept.lock:
            if kept.run != run:
                if run["status"] == "completed":
                    kept.batch = self._completed(run, display, kept)
                else:
                    keyed = display.key and flow and (flow.input_schema or {}).get("type") == "array"
                    items = self._by_key(run, display, kept) if keyed else self._by_child(run, display, kept)
                    kept.batch = Batch(items, display, display.outcome or "outcome") if items else None
                kept.run = run
            return kept.batch

    def children(self, run: RunRecord, display: Display) -> list[Item]:
        """One item for each child of the widest parent, if they are all calls of one node."""
        return self._by_child(run, display, _Kept())

    def _completed(self, run: RunRecord, display: Display, kept: _Kept) -> Batch | None:
        output = self._views.outcome(run, self._views.record(run["id"], f"o{ROOT}")[1][0])[0]
        results = results_of(output, display)
        values = results.rows or (output if isinstance(output, list) and "batch" in run else [])
        field = results.field or display.outcome or "outcome"
        # What `return_exceptions` leaves does not say which item it stands for.
        unnamed = any(isinstance(value, dict) and is_failure(value, field) for value in values)
        children = self._by_child(run, display, kept) if unnamed else []
        items = []
        for number, value in enumerate(values):
            row = value if isinstance(value, dict) else {"output": value}
            if not is_failure(row, field):
                items.append(Item(row[results.field] if results.field else "completed", row))
            elif len(children) == len(values) and children[number].row.get("error") == row["error"]:
                items.append(children[number])
            else:
                items.append(Item("failed", row))
        kept.children = []
        return Batch(items, display, field, results) if items else None

    def _by_key(self, run: RunRecord, display: Display, kept: _Kept) -> list[Item]:
        """An item may take several children. The latest says how it stands."""
        latest: dict[str, Item] = {}
        for item in self._read(run, display, kept, keyed=True):
            if (name := item.row.get(display.key or "")) is not None:
                latest[str(name)] = item
        return list(latest.values())

    def _by_child(self, run: RunRecord, display: Display, kept: _Kept) -> list[Item]:
        if "batch" not in run:
            return []
        store, key = self._views.store, queries.run_key(run["id"])
        if len({x["name"] for _, x in queries.children(store, key, run["batch"], 0, 20) if "delay" not in x}) != 1:
            return []
        return list(self._read(run, display, kept, keyed=False))

    def _read(self, run: RunRecord, display: Display, kept: _Kept, keyed: bool) -> Iterator[Item]:
        store, key, parent_id = self._views.store, queries.run_key(run["id"]), run.get("batch")
        parent: ExecutionRecord = json.loads(queries.fields(store, key, [f"x{parent_id}"])[0] or "{}")
        calling = (
            parent_id,
            parent.get("generation"),
            run.get("retried"),
            run.get("undone"),
            run["status"] in ENDED,
            keyed,
        )
        if kept.calling != calling:
            kept.calling, kept.children = calling, []
        count = parent.get("children", 0)
        for start in range(len(kept.children), count, _READ):
            names = [f"k{parent_id}:{n + 1}" for n in range(start, min(start + _READ, count))]
            kept.children += (_Child(id or "") for id in queries.fields(store, key, names))
        unsettled = [child for child in kept.children if not child.completed]
        mask = self._views.mask()
        for start in range(0, len(unsettled), _READ):
            some = unsettled[start : start + _READ]
            records = queries.fields(store, key, [f"x{child.id}" for child in some])
            changed = [
                (child, text) for child, text in zip(some, records, strict=True) if text and text != child.record
            ]
            texts = queries.fields(store, key, [kind + child.id for child, _ in changed for kind in "io"])
            for (child, text), given, result in zip(changed, texts[::2], texts[1::2], strict=True):
                x: ExecutionRecord = json.loads(text)
                child.record, child.completed = text, x["status"] == "completed"
                if "delay" not in x:
                    output = result.partition("\n")[2] if result and child.completed else None
                    values = (plain(Packed(packed or "null"), mask) for packed in (given, output))
                    child.item = _item(display, keyed, run, x, result, *values)
        return (child.item for child in kept.children if child.item)


def _item(
    display: Display, keyed: bool, run: RunRecord, x: ExecutionRecord, result: str | None, given: Any, output: Any
) -> Item:
    row = fields_of(given) if isinstance(given, dict) else {}
    if not isinstance(given, dict) and not (keyed and not isinstance(given, str | int)):
        row[(keyed and display.key) or "input"] = given
    made = fields_of(output) if isinstance(output, dict) or output is None or keyed else {"output": output}
    row |= made
    named = outcome_field([made], display) if made else None
    status = "waiting" if x["status"] == "suspended" and x.get("load") == WAITING else STATUSES[x["status"]].shown
    said = row.pop(named) if named else None
    if x.get("undone"):
        outcome = "undone"
    elif said is not None:
        outcome = said
    elif status == "failed":
        outcome, row["error"] = "failed", json.loads(result or "{}").get("summary")
    elif status == "completed" and not keyed:
        outcome = "completed"
    elif run["status"] not in ENDED and status != "cancelled":
        outcome = status if status in ("waiting", "stuck") else "running"
    elif status != "completed" and "started" in x and not (x.get("children") or x.get("requests")):
        outcome, row["error"] = "unknown", _INTERRUPTED
    else:
        outcome = "cancelled"
    for money in display.money.values():
        if money.currency_field and money.currency:
            row.setdefault(money.currency_field, money.currency)
    if display.columns:
        currencies = (money.currency_field for money in display.money.values())
        wanted = (display.key, *display.columns, *display.money, *currencies, "error")
        row = {name: row.get(name) for name in wanted if name and (name in row or name in display.columns)}
    return Item(outcome, row | {display.outcome or "outcome": outcome})
