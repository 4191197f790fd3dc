"""Searching the audit log, in Redis and the archive, and checking its chain."""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from orchestrator.client import rows, search
from orchestrator.client.models import AuditEntry, Listing, Verification
from orchestrator.client.records import Records
from orchestrator.client.search import Part
from orchestrator.client.views import checked_entry_id, stored_audit_entry
from orchestrator.errors import ArchiveUnavailableError, ConflictError, NotFoundError, WorkflowDataError
from orchestrator.store import archiving, audit, labels, queries
from orchestrator.values.labels import checked_labels, parse_labels

if TYPE_CHECKING:
    from orchestrator.archive.database import Session

_READ, _FURTHER_READS = 500, 8
_FEW_RUNS = 20
_PROBLEMS = 100


@dataclasses.dataclass
class AuditFilter:
    run_id: str | None = None
    by: str | None = None
    action: str | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    since: Any = None
    until: Any = None

    def __post_init__(self) -> None:
        for name in ("run_id", "by", "action"):
            if not isinstance(getattr(self, name) or "", str):
                raise WorkflowDataError(f"{name} must be text, not {getattr(self, name)!r:.60}.")
        self.labels = checked_labels(self.labels)
        self.since, self.until = search.checked_time(self.since, "since"), search.checked_time(self.until, "until")

    @classmethod
    def parse(
        cls,
        run_id: str | None,
        by: str | None,
        action: str | None,
        labels: Iterable[str],
        since: str | None,
        until: str | None,
    ) -> Self:
        return cls(
            run_id,
            by,
            action,
            parse_labels(labels),
            search.parse_time(since, "since"),
            search.parse_time(until, "until"),
        )

    def admits(self, entry: AuditEntry) -> bool:
        """The run and the labels aside."""
        return (
            (not self.by or self.by == entry.by)
            and (not self.action or self.action == entry.action)
            and (not self.since or self.since <= entry.at)
            and (not self.until or entry.at < self.until)
        )


class _Labelled:
    """An entry has its run's labels. One about a request has only those of the run itself and of the executions at or
    above the one that asked, so that one order of a batch does not bring the answers about all the others."""

    def __init__(self, records: Records, wanted: Mapping[str, str]) -> None:
        self._records, self._wanted = records, wanted
        self._paths: dict[tuple[str, str], set[str]] = {}

    def admits(self, entry: AuditEntry) -> bool:
        above = {"", *itertools.accumulate((entry.node or "").split("/"), lambda a, b: f"{a}/{b}")}
        for label in self._wanted.items():
            if not entry.run_id:
                return False
            if (entry.run_id, label[0]) not in self._paths:
                self._paths[entry.run_id, label[0]] = self._read(entry.run_id, label)
            paths = self._paths[entry.run_id, label[0]]
            if not (paths & above if entry.request_id else paths):
                return False
        return True

    def _read(self, run_id: str, label: tuple[str, str]) -> set[str]:
        """The paths that have the label. "" is the run itself."""
        records, key = self._records, queries.run_key(run_id)
        try:
            summary = records.summary(run_id)
        except NotFoundError:
            return set()
        if label in summary.labels.items():
            return {""}
        if text := queries.fields(records.store, key, ["run"])[0]:
            pages = labels.within(records.store, json.loads(text), label)
            texts = (text for ids in pages for text in queries.fields(records.store, key, [f"x{id}" for id in ids]))
            return {json.loads(text)["path"] for text in texts if text}
        if not records.archive_url:
            return set()
        from orchestrator.archive import reading

        with records.reading() as session:
            run = session and reading.run(session, run_id, whole=False)
            return set(reading.labelled_paths(session, run, *label)) if session and run else set()


def entries(
    records: Records, wanted: AuditFilter, cursor: str | None = None, limit: int = 50, newest_first: bool = True
) -> Listing[AuditEntry]:
    """Always masked: the real values were never written there. A page may be short or empty."""
    after = audit.sortable(cursor) if checked_entry_id(cursor) and cursor else None
    run_ids, missing = [wanted.run_id] if wanted.run_id else None, None
    if wanted.labels and not run_ids:
        few = search.runs(records, search.RunFilter(labels=wanted.labels), None, _FEW_RUNS)
        run_ids = None if few.next else [run.id for run in few.items]
    labelled, items = _Labelled(records, wanted.labels), list[AuditEntry]()
    for size in (limit, *[_READ] * _FURTHER_READS):
        read, after, missing = _page(records, wanted, run_ids, after, size, newest_first)
        try:
            items += filter(labelled.admits, read)
        except ArchiveUnavailableError as error:
            missing = f"Older records are left out. {error}"
        if after is None or len(items) >= limit:
            break
    following = items[limit - 1].id if len(items) > limit else after and audit.shown(after)
    return Listing(items=items[:limit], next=following, missing=missing)


def _page(
    records: Records, wanted: AuditFilter, run_ids: list[str] | None, after: str | None, limit: int, newest_first: bool
) -> tuple[list[AuditEntry], str | None, str | None]:
    live: Part[str, AuditEntry] = Part({})
    edges = []
    for key in [None] if run_ids is None else map(queries.run_key, run_ids):
        found = audit.entries(records.store, key, after, limit + 1, newest_first)
        live.found |= {id: entry for id, record in found if wanted.admits(entry := stored_audit_entry(id, record))}
        edges += [found[-1][0]] if len(found) > limit else []
    live.edge = (max if newest_first else min)(edges) if edges else None

    def archived(session: "Session") -> Part[str, AuditEntry]:
        from orchestrator.archive import reading

        found = reading.audit_entries(
            session, run_ids, wanted.by, wanted.action, wanted.since, wanted.until, after, limit + 1, newest_first
        )
        return Part({row["id"]: rows.entry(row) for row in found}, found[-1]["id"] if len(found) > limit else None)

    # With a filter, the archive's indexes spare a walk through what Redis has of the same entries.
    narrow = bool(wanted.by or wanted.action or wanted.since or wanted.until) and run_ids is None
    state = archiving.state(records.store)[1]
    copied, trimmed = state.get("audit") if narrow and records.archive_url else None, state.get("trimmed", "")
    # Redis has every entry after the last that it let go, so a page of those needs no archive.
    reaches_back = bool(trimmed) and (live.edge or "" if newest_first else after or "") < trimmed
    needed = reaches_back or ("id" not in state and bool(records.archive_url))
    older, missing = search.from_archive(records, archived, needed or bool(copied and live.edge))
    if missing and not needed:
        missing = None
    elif copied and not missing and live.edge:
        if newest_first and live.edge <= copied:
            live.edge = None
        elif not newest_first:
            live.edge = max(live.edge, copied)
    items, following = search.merged(live, older, limit, newest_first)
    return items, following, missing


def verify(records: Records, link: str | None = None) -> Verification:
    """`link` is one that an earlier check gave."""
    if not records.archive_url:
        raise ConflictError("The audit log is chained in the archive. Set ORCHESTRATOR_ARCHIVE_URL.")
    from orchestrator.archive import chain, reading

    state, waiting = archiving.state(records.store)[1], archiving.backlog(records.store)
    known = [chain.Link.parse(text) for text in (link, state.get("link")) if text]
    with records.reading() as session:
        if session is None:
            raise ConflictError(f"No worker has written to the archive at {records.archive.place} yet. Start one.")
        problems = list(itertools.islice(chain.problems(session, known), _PROBLEMS))
        changes = (
            reading.audit_entries(session, None, None, "change_archive", None, None, None, _PROBLEMS, False)
            if not problems
            else []
        )
        head = chain.Link(session.progress["audit_position"], session.progress["audit_hash"])
    notes = [
        f"On {row['at']:%Y-%m-%d} the archive was found replaced or restored (entry {row['position']}). What had left "
        "Redis and was not in it is not in this chain."
        for row in changes
    ]
    if waiting and waiting.audit_entries:
        notes.append("Redis has newer entries, which are not chained yet.")
    return Verification(entries=head.position, link=str(head), problems=problems, notes=notes)
