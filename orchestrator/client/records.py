"""Views that reach past the retention, into the archive."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from orchestrator.client import rows
from orchestrator.client.models import ExecutionInfo, Progress, Request, RunInfo, RunSummary
from orchestrator.client.views import UnknownIdError, Views
from orchestrator.errors import ArchiveUnavailableError, NotFoundError
from orchestrator.settings import Settings
from orchestrator.store import archiving, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol.keys import ALL_RECALLED, ROOT
from orchestrator.store.protocol.records import RunRecord
from orchestrator.values.codec import pack

if TYPE_CHECKING:
    from orchestrator.archive.database import Archive, Session

T = TypeVar("T")
NO_ADDRESS = "Older records are in the archive. Set ORCHESTRATOR_ARCHIVE_URL to reach them."


class Records(Views):
    """Redis answers for a run while it has it. The archive is asked only for what may have left Redis."""

    def __init__(self, store: Store, settings: Settings, masked: bool) -> None:
        super().__init__(store, masked)
        self.settings, self.archive_url = settings, settings.archive_url or None
        self._archive: Archive | None = None

    @property
    def archive(self) -> "Archive":
        from orchestrator.archive.database import Archive

        assert self.archive_url
        self._archive = self._archive or Archive(self.archive_url, self.store.namespace)
        return self._archive

    def close(self) -> None:
        if self._archive:
            self._archive.close()

    def has_left_redis(self) -> bool:
        """Whether the archive may hold runs that Redis does not."""
        state = archiving.state(self.store)[1]
        return "partial" in state or ("id" not in state and self.archive_url is not None)

    @contextlib.contextmanager
    def reading(self) -> Iterator["Session | None"]:
        expected = archiving.state(self.store)[1].get("id")
        with self.archive.reading() as session:
            if expected and expected != (session and session.progress["id"]):
                raise ArchiveUnavailableError(
                    f"The archive at {self.archive.place} is not the one that the workers write to. Correct "
                    "ORCHESTRATOR_ARCHIVE_URL."
                )
            yield session

    def _from_archive(self, key: str, missing: UnknownIdError, read: Callable[[Any, "Session"], T | None]) -> T:
        """`read` gets the module of queries, which is imported only now."""
        used = archiving.is_used(self.store, key)
        if used and not self.archive_url:
            raise NotFoundError("This has left Redis, and is in the archive. Set ORCHESTRATOR_ARCHIVE_URL to reach it.")
        if self.archive_url and (used or archiving.state(self.store)[1].get("recalled") != ALL_RECALLED):
            from orchestrator.archive import reading

            with self.reading() as session:
                if (found := session and read(reading, session)) is not None:
                    return found
        raise missing

    def _either(
        self, run_id: str, live: Callable[[], T], archived: Callable[[Any, "Session", rows.Row], T], whole: bool = True
    ) -> T:
        try:
            return live()
        except UnknownIdError as error:
            missing = error

        def read(reading: Any, session: "Session") -> tuple[T] | None:
            row = reading.run(session, run_id, whole)
            return (archived(reading, session, row),) if row else None

        return self._from_archive(queries.run_key(run_id), missing, read)[0]

    @property
    def live(self) -> Views:
        """Of Redis alone."""
        return Views(self.store, self._masked)

    def record(self, run_id: str, *more: str) -> tuple[RunRecord, list[str | None]]:
        """Of an archived run, as much as says how it began and ended."""

        def archived(_: Any, __: "Session", row: rows.Row) -> tuple[RunRecord, list[str | None]]:
            run: RunRecord = {"id": row["id"], "flow": row["flow"], "status": row["status"], "nonce": row["uid"]}
            if row["erased_at"]:
                run["erased"] = round(row["erased_at"].timestamp() * 1000)
            return run, [_root_field(row, name) for name in more]

        return self._either(run_id, lambda: self.live.record(run_id, *more), archived, whole=bool(more))

    def summary(self, run_id: str) -> RunSummary:
        return self._either(
            run_id,
            lambda: self.live.summary(run_id),
            lambda _, __, row: RunSummary(**rows.summary_fields(row)),
            whole=False,
        )

    def info(self, run_id: str) -> RunInfo:
        def archived(_: Any, __: "Session", row: rows.Row) -> RunInfo:
            return RunInfo(
                **rows.summary_fields(row), output=row["output"], error=row["error"], state=row["state"] or {},
                messages=row["messages"] or [], warnings=row["warnings"] or [], requests=[], usage=row["usage"] or {},
            )  # fmt: skip

        return self._either(run_id, lambda: self.live.info(run_id), archived)

    def items(self, run_id: str) -> Progress | None:
        return self._either(run_id, lambda: self.live.items(run_id), lambda *_: None, whole=False)

    def execution(self, run_id: str, id: str = ROOT, longest: int | None = None) -> ExecutionInfo:
        def archived(reading: Any, session: "Session", row: rows.Row) -> ExecutionInfo:
            if id == ROOT:
                return rows.root_execution(row)
            for found in reading.execution(session, row["uid"], id):
                return rows.execution(found, row["flow"])
            raise NotFoundError(
                f"The run {run_id!r} is archived, with its labelled executions only. {id!r} is not one."
            )

        return self._either(run_id, lambda: self.live.execution(run_id, id, longest), archived, whole=id == ROOT)

    def children(
        self, run_id: str, parent: str = ROOT, offset: int = 0, limit: int = 100, longest: int | None = None
    ) -> list[ExecutionInfo]:
        def archived(reading: Any, session: "Session", row: rows.Row) -> list[ExecutionInfo]:
            found = reading.labelled(session, row["uid"], offset, limit) if parent == ROOT else []
            return [rows.execution(x, row["flow"]) for x in found if x["id"] != ROOT]

        return self._either(
            run_id, lambda: self.live.children(run_id, parent, offset, limit, longest), archived, whole=False
        )

    def request(self, request_id: str) -> Request:
        try:
            return self.live.request(request_id)
        except UnknownIdError as error:
            missing = error
        key = request_id.partition("-")[0]
        if queries.fields(self.store, key, ["run"])[0]:
            raise missing
        row = self._from_archive(
            key, missing, lambda reading, session: next(iter(reading.request(session, request_id)), None)
        )
        return Request(**dict(rows.decision(row)))


def _root_field(row: rows.Row, name: str) -> str | None:
    if name == f"i{ROOT}":
        return pack(row["input"], "The input").text
    if name == f"o{ROOT}" and row["status"] == "completed":
        return "\n" + pack(row["output"], "The output").text
    if name == f"o{ROOT}" and row["error"]:
        return json.dumps({"summary": row["error"]})
    return None
