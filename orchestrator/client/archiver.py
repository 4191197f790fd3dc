"""Copies ended runs and the audit log to the archive. Redis is told only once the archive has committed."""

import hashlib
import json
import logging
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from typing import Any

from orchestrator.archive import chain, reading, writing
from orchestrator.archive.database import Archive, Session
from orchestrator.client import rows
from orchestrator.client.views import Views
from orchestrator.errors import ArchiveUnavailableError, UnavailableError
from orchestrator.settings import Settings
from orchestrator.store import archiving, audit, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.keys import ALL_RECALLED, NO_ARCHIVE_YET, ROOT
from orchestrator.store.protocol.records import ArchiveRecord, AuditRecord, RunRecord

logger = logging.getLogger("orchestrator")

_RUNS, _PAGE, _EXECUTIONS = 100, 500, 5000
_SET_ASIDE_SECONDS = 60


class _Masked(Views):
    """Reads the sensitive names once."""

    def __init__(self, store: Store) -> None:
        super().__init__(store, masked=True)
        self._names = queries.sensitive_names(store)

    def mask(self) -> Collection[str]:
        return self._names


class Archiver:
    """Safe beside any number of others. The election only spares them the wait for the archive's lock."""

    def __init__(self, store: Store, archive: Archive, settings: Settings) -> None:
        self._store, self._archive, self._id = store, archive, uuid.uuid4().hex[:16]
        self._lease_ms = round(settings.lease_seconds * 1000)
        self._retention_ms = round(settings.retention_seconds * 1000)
        self._set_aside: dict[str, float] = {}
        self._singly = 0
        self._checked = False

    def round(self) -> bool:
        """A bounded share of the work, if this one is elected. True if there is more to do at once."""
        watched = self._watch()
        if not watched.get("elected"):
            return False
        mark, state = archiving.state(self._store)
        if not mark:
            return False
        try:
            if mark == NO_ARCHIVE_YET or not self._checked or state.get("problem"):
                with self._archive.writing() as session:
                    mark = self._attach(session)
                self._checked, state = True, archiving.state(self._store)[1]
                self._note(mark, progress={"problem": ""})
            done = [self._recall(mark, state), self.copy_audit(attach=True), self._copy_runs(), self._trim(state)]
        except ArchiveUnavailableError as error:
            self._note(mark, progress={"problem": str(error)})
            self.resign()  # Another worker may be able to reach it.
            raise
        return bool(watched.get("more")) or any(done)

    def resign(self) -> None:
        self._store.call(commands.WatchArchive(worker=self._id, lease_ms=self._lease_ms, leaving=True))

    def _watch(self) -> commands.Watched:
        return self._store.call(commands.WatchArchive(worker=self._id, lease_ms=self._lease_ms))[0]

    def _note(
        self,
        mark: str,
        runs: dict[str, str] | None = None,
        used: list[str] | None = None,
        progress: ArchiveRecord | None = None,
    ) -> None:
        self._store.call(commands.NoteArchived(mark=mark, runs=runs or {}, used=used or [], progress=progress or {}))

    def _attach(self, session: Session) -> str:
        """Gives `Config.archive`, having made sure that it stands for this archive as it is now."""
        mark, state = archiving.state(self._store)
        progress = session.progress
        behind = progress["audit_position"] < int(state.get("position", 0))
        if not mark or (mark != NO_ARCHIVE_YET and state.get("id") == progress["id"] and not behind):
            return mark or ""
        if state.get("id") and (behind or state["id"] != progress["id"]):
            logger.warning(
                "The archive at %s lacks what was copied before, so all that Redis holds is copied again. Give every "
                "worker the same ORCHESTRATOR_ARCHIVE_URL.", self._archive.place,
            )  # fmt: skip
        new = uuid.uuid4().hex[:8]
        self._store.call(
            commands.AttachArchive(
                before=mark,
                mark=new,
                id=progress["id"],
                behind=behind,
                sequence=progress["sequence"],
                audit=progress["audit_id"],
            )
        )
        return new

    def _recall(self, mark: str, state: ArchiveRecord) -> bool:
        """Tell Redis the ids that the archive has, since it may be a new Redis."""
        if state.get("recalled") == ALL_RECALLED:
            return False
        with self._archive.reading() as session:
            found = reading.run_ids(session, state.get("recalled", ""), 4 * _PAGE) if session else []
        used = [queries.run_key(id) for _, id in found]
        self._note(mark, used=used, progress={"recalled": found[-1][0] if found else ALL_RECALLED})
        return bool(found)

    def copy_audit(self, attach: bool = False) -> bool:
        """One page. An erasure reaches the archive here, in the transaction that records it."""
        if not self._new_entries(archiving.state(self._store)[1], 1):
            return False
        with self._archive.writing() as session, self._store.changing():  # It keeps nothing that a failover may undo.
            if attach:
                self._attach(session)
            mark, state = archiving.state(self._store)
            if not mark or state.get("id") != session.progress["id"]:
                raise ArchiveUnavailableError(
                    f"The archive at {self._archive.place} is not the one that the workers write to. Start a worker, "
                    "or correct ORCHESTRATOR_ARCHIVE_URL."
                )
            entries = self._new_entries(state, _PAGE)
            erased = _append(session, entries)
            head = chain.Link(session.progress["audit_position"], session.progress["audit_hash"])
            progress: ArchiveRecord = {"position": str(head.position)}
            if entries:
                progress["audit"] = entries[-1][0]
            # A link that no longer holds is evidence, and is kept.
            if "link" not in state or chain.holds(session, chain.Link.parse(state["link"])):
                progress["link"] = str(head)
        if erased:
            self._archive.empty_journal()
        self._note(mark, progress=progress)
        return len(entries) == _PAGE

    def _new_entries(self, state: ArchiveRecord, limit: int) -> list[tuple[str, AuditRecord]]:
        return audit.entries(self._store, None, state.get("audit"), limit, newest_first=False)

    def _trim(self, state: ArchiveRecord) -> bool:
        """Audit entries leave Redis when the retention has passed, and the archive is seen to have each."""
        oldest = queries.now_ms(self._store) - self._retention_ms

        def due(limit: int) -> list[tuple[str, AuditRecord]]:
            found = audit.entries(self._store, None, None, limit, newest_first=False)
            return [(id, entry) for id, entry in found if id <= state.get("audit", "") and int(entry["at"]) <= oldest]

        if not due(1):
            return False
        with self._archive.writing() as session:
            self._attach(session)
            _append(session, entries := due(_PAGE))
        gone: list[commands.Rewrite] = [
            {"id": id, "key": queries.run_key(entry["run_id"])} if "run_id" in entry else {"id": id}
            for id, entry in entries
        ]
        self._store.call(commands.RewriteAudit(entries=gone))
        return len(entries) == _PAGE

    def _copy_runs(self) -> bool:
        """After a failure they go one by one, so that a run that cannot be copied holds up no other."""
        self._set_aside = {key: until for key, until in self._set_aside.items() if until > time.monotonic()}
        owed = [key for key in archiving.owed(self._store, _RUNS + len(self._set_aside)) if key not in self._set_aside]
        keys = owed[: 1 if self._singly else _RUNS]
        if not keys:
            return False
        self._singly = max(self._singly - 1, 0)
        try:
            with self._archive.writing() as session, self._store.changing():
                mark = self._attach(session)
                versions = _copy(session, _Masked(self._store), keys, mark, self._watch)
        except Exception as error:
            if isinstance(error, UnavailableError):
                if not isinstance(error, ArchiveUnavailableError):
                    raise
                with self._archive.writing():  # Raises in turn, unless the archive refused only this.
                    pass
            if len(keys) > 1:
                self._singly = len(keys)
            else:
                self._set_aside[keys[0]] = time.monotonic() + _SET_ASIDE_SECONDS
                logger.error(
                    "The run with the key %s could not be archived, and stays in Redis. It is tried again in a minute: "
                    "%r", keys[0], error,
                )  # fmt: skip
            return True
        self._note(mark, runs=versions)
        return len(owed) >= _RUNS or len(versions) < len(owed)


def _append(session: Session, entries: list[tuple[str, AuditRecord]]) -> bool:
    """True if a run was erased."""
    added = chain.append(session, [rows.of_audit_entry(id, record) for id, record in entries])
    erasures = [row for row in added if row["action"] == "erase"]
    for row in erasures:
        writing.erase(session, row["run_id"], row["at"], row["position"])
    return bool(erasures)


def _copy(
    session: Session, views: _Masked, keys: list[str], mark: str, still_here: Callable[[], object]
) -> dict[str, str]:
    """Gives the version of each run that it has dealt with. One that is open again, or gone, needs no copy."""
    versions, size = dict[str, str](), 0
    found: dict[str, tuple[RunRecord, rows.Row, list[str]]] = {}
    for key, (text, copied, given, result) in zip(
        keys, archiving.fields_of_each(views.store, keys, "run", "A", f"i{ROOT}", f"o{ROOT}"), strict=True
    ):
        versions[key] = hashlib.sha1((text or "").encode(), usedforsecurity=False).hexdigest()
        run: RunRecord = json.loads(text or "{}")
        if "ended" in run and copied != mark + versions[key]:
            log = list(views.whole_log(run["id"], ("message", "warning", "request")))
            asked = sorted({entry.subject for entry in log if entry.kind == "request"})
            found[run["nonce"]] = run, rows.of_run(views, views.mask(), run, given, result, log), asked
            if (size := size + run.get("labelled", 0) + len(asked)) > _EXECUTIONS:
                break
    written = [found[row["uid"]] for row in writing.replace_runs(session, [row for _, row, _ in found.values()])]
    for executions in _pages([(row, x) for x in page] for run, row, _ in written for page in _labelled(views, run)):
        writing.add_executions(session, executions)
        still_here()
    ids = [id for _, _, asked in written for id in asked]
    for start in range(0, len(ids), _PAGE):
        writing.add_requests(session, [rows.of_request(*pair) for pair in views.decisions(ids[start : start + _PAGE])])
        still_here()
    return versions


def _labelled(views: Views, run: RunRecord) -> Iterator[list[rows.Row]]:
    key, count = queries.run_key(run["id"]), run.get("labelled", 0)
    for first in range(1, count + 1, _PAGE):
        numbers = range(first, min(first + _PAGE, count + 1))
        ids = queries.fields(views.store, key, [f"L{number}" for number in numbers])
        texts = queries.fields(views.store, key, [f"x{id}" for id in ids])
        # Those of a run that has just been erased are missing. Its version has changed too, so it is copied again.
        found = [(n, id, json.loads(text)) for n, id, text in zip(numbers, ids, texts, strict=True) if id and text]
        shown = views.executions(run, [(id, x) for _, id, x in found], None)
        yield [rows.of_execution(info, n, x["order"]) for (n, _, x), info in zip(found, shown, strict=True)]


def _pages(parts: Iterator[list[Any]]) -> Iterator[list[Any]]:
    """Small parts joined, so that many small runs share a statement."""
    page: list[Any] = []
    for part in parts:
        page += part
        if len(page) >= _PAGE:
            yield page
            page = []
    yield page
