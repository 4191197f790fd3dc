"""Runs and executions by their labels, from Redis and the archive as one list."""

import dataclasses
import datetime as dt
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, get_args

from orchestrator.client import rows
from orchestrator.client.models import FoundExecution, Listing, RunSummary, Status
from orchestrator.client.records import NO_ADDRESS, Records
from orchestrator.client.views import cursor_number, summary_fields
from orchestrator.errors import ArchiveUnavailableError, WorkflowDataError
from orchestrator.store import archiving, labels, queries
from orchestrator.store.protocol.records import RunRecord
from orchestrator.store.protocol.statuses import ENDED
from orchestrator.values.labels import checked_labels, parse_labels

if TYPE_CHECKING:
    from orchestrator.archive.database import Session

T = TypeVar("T")
P = TypeVar("P", int, str)
_FURTHER_READS = 8
_READ = 250


def checked_time(value: Any, name: str) -> dt.datetime | None:
    """A date is its first instant in UTC, and a timedelta is that long ago."""
    if isinstance(value, dt.timedelta):
        return dt.datetime.now(dt.UTC) - value
    if type(value) is dt.date:
        return dt.datetime.combine(value, dt.time(), dt.UTC)
    try:
        if value is None or (isinstance(value, dt.datetime) and value.tzinfo):
            return value and value.astimezone(dt.UTC)
    except OverflowError:
        pass
    raise WorkflowDataError(f"{name} must be a datetime with a zone, a date or a timedelta, not {value!r:.60}.")


def parse_time(text: str | None, name: str) -> dt.datetime | None:
    """ISO 8601, as commands and addresses give it. In UTC, unless it names an offset."""
    try:
        found = dt.datetime.fromisoformat(text.strip()) if text else None
    except ValueError:
        raise WorkflowDataError(
            f"{name} must be like 2026-03-01 or 2026-03-01T09:00+01:00, not {text!r:.60}."
        ) from None
    return found and checked_time(found if found.tzinfo else found.replace(tzinfo=dt.UTC), name)


@dataclasses.dataclass
class RunFilter:
    """`since` and `until` bound the start. `since` is included."""

    flow: str | None = None
    status: str | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    since: Any = None
    until: Any = None

    def __post_init__(self) -> None:
        if self.status and self.status not in get_args(Status):
            raise WorkflowDataError(f"status is one of {', '.join(get_args(Status))}, not {self.status!r:.60}.")
        if not isinstance(self.flow or "", str) or not (self.flow or "").isprintable():
            raise WorkflowDataError(f"flow must be a flow's name, not {self.flow!r:.60}.")
        self.labels = checked_labels(self.labels)
        self.since, self.until = checked_time(self.since, "since"), checked_time(self.until, "until")

    @classmethod
    def parse(
        cls, flow: str | None, status: str | None, labels: Iterable[str], since: str | None, until: str | None
    ) -> Self:
        return cls(
            flow, status and str(status), parse_labels(labels), parse_time(since, "since"), parse_time(until, "until")
        )

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def admits(self, run: RunSummary) -> bool:
        """Labels aside."""
        return (
            (not self.flow or self.flow == run.flow)
            and (not self.status or self.status == run.status)
            and (not self.since or self.since <= run.started_at)
            and (not self.until or run.started_at < self.until)
        )


@dataclasses.dataclass
class Part(Generic[P, T]):
    """What one source has found, by position, and how far it has looked: None if to the end."""

    found: dict[P, T]
    edge: P | None = None


def merged(live: Part[P, T], archived: Part[P, T], limit: int, descending: bool = True) -> tuple[list[T], P | None]:
    """A page of what both have looked at, and its last position if there may be more."""
    edges = [part.edge for part in (live, archived) if part.edge is not None]
    edge = (max if descending else min)(edges) if edges else None
    found = archived.found | live.found
    places = [p for p in sorted(found, reverse=descending) if edge is None or (p >= edge if descending else p <= edge)]
    return [found[place] for place in places[:limit]], places[limit - 1] if len(places) > limit else edge


def from_archive(
    records: Records, read: Callable[["Session"], Part[P, T]], needed: bool
) -> tuple[Part[P, T], str | None]:
    """With the reason, if something may be missing. Call after reading Redis, since records only move this way."""
    if not needed:
        return Part({}), None
    if not records.archive_url:
        return Part({}), NO_ADDRESS
    try:
        with records.reading() as session:
            return read(session) if session else Part({}), None
    except ArchiveUnavailableError as error:
        return Part({}), f"Older records are left out. {error}"


def _only_archived(records: Records, found: list[rows.Row], id: str, uid: str) -> list[rows.Row]:
    """While Redis has a run, it may have been retried or erased since its copy."""
    ids = list({row[id] for row in found})
    texts = archiving.fields_of_each(records.store, [queries.run_key(id) for id in ids], "run")
    live = {json.loads(text)["nonce"] for (text,) in texts if text}
    return [row for row in found if row[uid] not in live]


def live_runs(records: Records, wanted: RunFilter, before: int | None, limit: int) -> Part[int, RunSummary]:
    """One index is read and the other filters are applied to it, so far and no further."""
    store, found = records.store, dict[int, RunSummary]()
    if wanted.until and before is None:
        before = queries.first_run_from(store, wanted.until.timestamp() * 1000)
    for size in (limit, *[_READ] * _FURTHER_READS):
        read: list[RunRecord]
        if wanted.labels:
            read, before = labels.runs(store, wanted.labels, before, size + 1)
        else:
            pairs, before = queries.runs(store, wanted.status, wanted.flow, before, size)
            read = [run for _, run in pairs]
        for run in read:
            summary = RunSummary(**summary_fields(run))
            if wanted.admits(summary):
                found[run["order"]] = summary
            elif wanted.since and summary.started_at < wanted.since:
                before = None
        if before is None or len(found) >= limit:
            break
    return Part(found, before)


def runs(records: Records, wanted: RunFilter, cursor: str | None = None, limit: int = 50) -> Listing[RunSummary]:
    """Newest first."""
    before = cursor_number(cursor)

    def archived(session: "Session") -> Part[int, RunSummary]:
        from orchestrator.archive import reading

        found, edge = reading.find_runs(
            session, wanted.flow, wanted.status, wanted.labels, wanted.since, wanted.until, before, limit + 1
        )
        return Part(
            {
                row["sequence"]: RunSummary(**rows.summary_fields(row))
                for row in _only_archived(records, found, "id", "uid")
            },
            edge,
        )

    live = live_runs(records, wanted, before, limit)
    older, missing = from_archive(records, archived, wanted.status in (None, "", *ENDED) and records.has_left_redis())
    items, following = merged(live, older, limit)
    return Listing(items=items, next=following and str(following), missing=missing)


def wanted_labels(given: Mapping[str, str]) -> dict[str, str]:
    if not given:
        raise WorkflowDataError("Name a label to find, such as order=ORD-7.")
    return checked_labels(given)


def find(
    records: Records, wanted: Mapping[str, str], cursor: str | None = None, limit: int = 50
) -> Listing[FoundExecution]:
    """The executions that have every label, newest first."""
    wanted, before = wanted_labels(wanted), cursor_number(cursor)

    def archived(session: "Session") -> Part[int, FoundExecution]:
        from orchestrator.archive import reading

        found = reading.find_executions(session, wanted, before, limit + 1)
        kept = {
            row["sequence"]: rows.execution(row, row["flow"])
            for row in _only_archived(records, found, "run_id", "run_uid")
        }
        return Part(kept, found[-1]["sequence"] if len(found) > limit else None)

    live = _live_executions(records, wanted, before, limit + 1)
    older, missing = from_archive(records, archived, records.has_left_redis())
    items, following = merged(live, older, limit)
    return Listing(items=items, next=following and str(following), missing=missing)


def _live_executions(
    records: Records, wanted: Mapping[str, str], before: int | None, limit: int
) -> Part[int, FoundExecution]:
    read = []
    for size in (limit, *[_READ] * _FURTHER_READS):
        more, before = labels.executions(records.store, wanted, before, size)
        read += more
        if before is None or len(read) >= limit:
            break
    if len(read) > limit:
        read, before = read[:limit], read[limit - 1][2]["order"]
    found = {}
    for run in {run["nonce"]: run for run, _, _ in read}.values():
        own = [(id, x) for other, id, x in read if other["nonce"] == run["nonce"]]
        for (_, x), info in zip(own, records.executions(run, own, None), strict=True):
            found[x["order"]] = FoundExecution(**dict(info), node=info.name, run_id=run["id"], flow=run["flow"])
    return Part(found, before)


def every(read: Callable[[str | None], Listing[T]]) -> Iterator[T]:
    """All pages. If the archive is out of reach, that is raised after what Redis has."""
    page, missing = read(None), None
    while True:
        yield from page.items
        missing = missing or page.missing
        if page.next is None:
            break
        page = read(page.next)
    if missing and missing != NO_ADDRESS:
        raise ArchiveUnavailableError(missing)
