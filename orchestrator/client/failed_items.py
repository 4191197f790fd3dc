"""Trying a completed batch's failed items again, in a run of their own."""

import collections
import json
from typing import Any

from orchestrator.client import actions
from orchestrator.client.batches import Batch, Batches
from orchestrator.client.models import Flow
from orchestrator.client.views import Views, no_such_run
from orchestrator.errors import ConflictError
from orchestrator.settings import Settings
from orchestrator.store import archiving, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol.keys import ROOT
from orchestrator.store.protocol.records import RunRecord
from orchestrator.values.codec import Packed, pack_list, plain, split_list
from orchestrator.values.display import fields_of
from orchestrator.values.labels import MOST_LABELS
from orchestrator.values.names import LONGEST_NAME

_BY_HAND = "Download the failed items, and start them as a new batch."


def successor_id(run_id: str, nonce: str) -> str:
    """A run has one successor, however many people ask for it."""
    return f"{run_id[: LONGEST_NAME - 15]}-again-{nonce[:8]}"


def retry_failed_items(store: Store, settings: Settings, run_id: str, by: str | None) -> str:
    """Gives the id of the new run. Its input is the rows of the first one's whose items failed."""
    views, key = Views(store, masked=False), queries.run_key(run_id)
    text, given = queries.fields(store, key, ["run", f"i{ROOT}"])
    if text is None and not archiving.is_used(store, key):
        raise no_such_run(run_id)
    if text is None:
        raise ConflictError(f"The run {run_id!r} is archived, where its input is masked. {_BY_HAND}")
    run: RunRecord = json.loads(text)
    if run["status"] != "completed":
        raise ConflictError(f"The run {run_id!r} is {run['status']}. Its items are final only once it has completed.")
    flow = views.flow(run["flow"])
    batches = Batches(views)
    batch = batches.of(run_id, flow)
    if not (batch and batch.bad["failed"]):
        raise ConflictError(f"The run {run_id!r} has no failed item. One whose outcome is unknown is not tried again.")
    if run.get("seeded"):
        raise ConflictError(f"The run {run_id!r} was started with state, which it may have changed since. {_BY_HAND}")
    rows = split_list(Packed(given or "null")) or []
    values = [plain(row) for row in rows]
    places = _by_key(batch, values) or _by_child(views, batches, run, flow, batch, values)
    if not places:
        raise ConflictError(
            f"It cannot be told which rows of the input of {run_id!r} the failed items came from. {_BY_HAND} "
            "A flow says so with Display(key=...)."
        )
    labels = run.get("labels") or {}
    labels = labels | {"retry_of": run_id} if len(labels) < MOST_LABELS else labels
    again = successor_id(run_id, run["nonce"])
    actions.start(
        store, settings, run["flow"], pack_list(rows[place] for place in places), again, None, run.get("session_id"),
        run.get("user_id"), by, labels, priority=run.get("priority", "normal"), barred=actions.starters(run),
    )  # fmt: skip
    return again


def _name(value: Any) -> str:
    return str(value).strip()


def _by_key(batch: Batch, values: list[Any]) -> list[int] | None:
    key, trouble = batch.display.key, batch.display._trouble_
    if not key:
        return None
    failed = {_name(item.fields.get(key)) for item in batch.items if trouble(item.outcome) == "failed"}
    others = {_name(item.fields.get(key)) for item in batch.items if trouble(item.outcome) != "failed"}
    names = [_name(fields_of(value).get(key) if isinstance(value, dict) else value) for value in values]
    if _name(None) in failed or failed & others or not failed <= set(names):
        return None
    return [place for place, name in enumerate(names) if name in failed]


def _by_child(
    views: Views, batches: Batches, run: RunRecord, flow: Flow | None, batch: Batch, values: list[Any]
) -> list[int] | None:
    """Without a key, the children that failed must be as many as the output says, and each must be a row."""
    children = batches.children(run, batch.display)
    failed = [place for place, item in enumerate(children) if batch.display._trouble_(item.outcome) == "failed"]
    if len(failed) != batch.bad["failed"] or len(children) != run.get("widest"):
        return None
    parent = views.execution(run["id"], run["batch"], longest=0)
    outline = flow.outline if flow else {}
    sources = {edge["source"] for edge in outline.get("edges", ()) if edge["target"] == parent.name}
    is_parallel = {"name": parent.name, "kind": "parallel"} in outline.get("nodes", ())
    if is_parallel and sources == {"START"} and parent.path.count("/") == 1 and len(children) == len(values):
        return failed
    places = collections.defaultdict(list)
    for place, value in enumerate(values):
        places[json.dumps(value, sort_keys=True)].append(place)
    found = []
    for place in failed:
        (child,) = views.children(run["id"], parent.id, place, 1)
        if not (same := places[json.dumps(child.input, sort_keys=True)]):
            return None
        found.append(same.pop(0))
    return sorted(found)
