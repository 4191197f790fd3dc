"""Erasing a run. One script makes it unreadable and notes the rest, which any worker finishes if the caller cannot."""

import contextlib
import json

from orchestrator.artifacts import Artifacts
from orchestrator.client import audit_log
from orchestrator.client.models import Erasure
from orchestrator.client.records import Records
from orchestrator.client.views import no_such_run
from orchestrator.errors import ArchiveUnavailableError, ConflictError, NotFoundError
from orchestrator.settings import Settings
from orchestrator.store import archiving, audit, parked, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.keys import SIGNAL_TASK
from orchestrator.store.protocol.records import AuditRecord
from orchestrator.values.names import check_name

_PAGE = 200
_SHARED = (
    "State and artifacts that the run shares with other runs, by its session or its user, were kept. To remove those "
    "too, erase it again with its shared state."
)


def erase(records: Records, run_id: str, by: str | None, shared_state: bool = False) -> Erasure:
    check_name(run_id or "", "run_id")
    check_name(by, "by")
    store, key = records.store, queries.run_key(run_id)
    reply = store.call(commands.Erase(run=key, id=run_id, by=by, shared=shared_state, scopes=[]))[0]
    kept: list[str] = []
    if reply.get("refused") == "unknown":
        flow, kept, again = _beyond_redis(records, run_id)
        scopes = [scope for scope in kept if shared_state and archiving.is_set(store, scope)]
        if scopes or not again:
            erasure = commands.Erase(run=key, id=run_id, by=by, shared=shared_state, scopes=scopes, flow=flow)
            reply = store.call(erasure)[0]
    if reply.get("refused") == "status":
        raise ConflictError(
            f"The run {run_id!r} is {reply['detail']}. Only an ended run can be erased: cancel it first."
        )
    if reply.get("refused") == "busy":
        raise ConflictError(f"A node of the run {run_id!r} is still finishing. Erase the run when that has stopped.")
    while store.call(commands.Unindex())[0]["more"]:
        pass
    finish(store, records.settings)
    scopes_by_fate = reply.get("detail") or {}
    kept += scopes_by_fate.get("kept", ())
    remaining = [_SHARED] if any(archiving.is_set(store, scope) for scope in kept) else []
    try:
        # A worker looks again, since this process may not see the folder that the workers use.
        artifacts = Artifacts(records.settings)
        for scope in scopes_by_fate.get("gone", ()):
            files = artifacts.files(scope)
            if not archiving.is_set(store, scope):  # Otherwise a later run has begun to use it.
                artifacts.delete(scope, files)
    except (OSError, ImportError) as error:
        remaining.append(f"The artifacts are left to the workers, since they cannot be removed from here: {error}.")
    return Erasure(run_id=run_id, remaining=remaining + _reach_archive(records))


def _beyond_redis(records: Records, run_id: str) -> tuple[str, list[str], bool]:
    """For a run that has expired: its flow, the scopes that it shared, and whether it has been erased before."""
    if records.archive_url and records.has_left_redis():
        from orchestrator.archive import reading

        with records.reading() as session:
            if row := session and reading.run(session, run_id, whole=False):
                return row["flow"], row["shared_scopes"] or [], bool(row["erased_at"])
    found = audit_log.entries(records, audit_log.AuditFilter(run_id), limit=1)
    if found.items:
        return found.items[0].flow or "", [], found.items[0].action == "erase"
    raise NotFoundError(f"Redis has no run {run_id!r}. {found.missing}") if found.missing else no_such_run(run_id)


def _reach_archive(records: Records) -> list[str]:
    later = "A worker erases the archive's copy within seconds of reaching the archive."
    mark, state = archiving.state(records.store)
    if not mark:
        return ["The archive has been stopped, so its copy stays until it is used again."] if "id" in state else []
    if not records.archive_url or "id" not in state:
        return [later]
    from orchestrator.client.archiver import Archiver

    archiver = Archiver(records.store, records.archive, records.settings)
    try:
        while archiver.copy_audit():
            pass
    except ArchiveUnavailableError as error:
        return [f"{later} {error}"]
    return []


def finish(store: Store, settings: Settings) -> None:
    """Do what erasures have noted."""
    with store.guard() as redis:
        keys = redis.smembers(store.keys.erasing)
    for key in keys:
        if erasure := _erase_audit(store, key):
            _erase_signals(store, erasure["run_id"], int(erasure["at"]))
        with store.changing() as redis:
            redis.srem(store.keys.erasing, key)


def _erase_audit(store: Store, key: str) -> AuditRecord | None:
    """The run's entries before its latest erasure, which it gives, and those of the signals that it received."""
    after, erasure = None, None
    while found := audit.entries(store, key, after, _PAGE, newest_first=True):
        rewritten: list[commands.Rewrite] = []
        for id, record in found:
            if erasure is None:
                erasure = record if record["action"] == "erase" else None
                continue
            if text := audit.without_detail(record):
                rewritten.append({"id": id, "key": key, "text": text})
            sent = audit.split_detail(record)[0].get("signal_entry")
            if sent and (sending := audit.entry(store, sent)) and (text := audit.without_detail(sending)):
                rewritten.append({"id": sent, "text": text})
        if rewritten:
            store.call(commands.RewriteAudit(entries=rewritten))
        after = found[-1][0]
    return erasure


def _erase_signals(store: Store, run_id: str, at: int) -> None:
    """Those for this run that it refused, or never took."""
    for entry in parked.entries(store):
        if entry.run_id == run_id and entry.at <= at:
            # One that is no signal, such as a start with another input, is somebody's work that no run has done.
            with contextlib.suppress(NotFoundError, ValueError, LookupError, TypeError):
                if json.loads(parked.message(store, entry.id))["headers"]["task"] == SIGNAL_TASK:
                    parked.drop(store, entry.id)
    with store.guard() as redis:
        headers = (json.loads(text.partition("\n")[0]) for _, text in redis.hscan_iter(store.keys.signals, count=_PAGE))
        numbers = [signal["number"] for signal in headers if signal["key"] == run_id and signal["at"] <= at]
    for start in range(0, len(numbers), _PAGE):
        store.call(commands.EraseSignals(numbers=numbers[start : start + _PAGE]))
