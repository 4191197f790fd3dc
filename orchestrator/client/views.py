"""Stored records as the models that people and programs read."""

import datetime as dt
import json
from collections.abc import Collection, Iterator
from typing import Any

from orchestrator.client.models import (
    AuditEntry,
    Decision,
    ExecutionInfo,
    Flow,
    LogEntry,
    Page,
    Progress,
    Request,
    RunInfo,
    RunSummary,
    SignalWait,
    Worker,
)
from orchestrator.errors import NotFoundError, WorkflowDataError
from orchestrator.store import audit, limits, queries, signals
from orchestrator.store.access import person
from orchestrator.store.connection import Store
from orchestrator.store.protocol import keys
from orchestrator.store.protocol.records import AuditRecord, ExecutionRecord, RequestRecord, RunRecord
from orchestrator.store.protocol.statuses import ENDED, STATUSES, WAITING
from orchestrator.store.queries import run_key
from orchestrator.values.codec import Packed, plain
from orchestrator.values.display import UNDECLARED, Display
from orchestrator.values.sensitive import MASK

_AUDIT_DETAILS = ("request_id", "node", "message", "payload", "answer", "policy_version", "reason", "subject")


def moment(ms: Any) -> Any:
    return None if ms is None else dt.datetime.fromtimestamp(int(ms) / 1000, dt.UTC)


def cursor_number(cursor: str | None) -> int | None:
    if cursor is not None and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 16):
        raise WorkflowDataError("The cursor is not valid. Use the `next` of the page before.")
    return None if cursor is None else int(cursor)


def checked_entry_id(cursor: str | None) -> str | None:
    if cursor is not None:
        for part in cursor.split("-", 1):
            cursor_number(part)
    return cursor


class UnknownIdError(NotFoundError):
    """This Redis holds no such run or request, though another may."""


def no_such_run(run_id: str) -> UnknownIdError:
    return UnknownIdError(
        f"There is no run {run_id!r}. It may have expired: `orchestrator list` shows those that are kept."
    )


def no_such_request(request_id: str) -> UnknownIdError:
    return UnknownIdError(f"There is no request {request_id!r}. `orchestrator requests` lists the open ones.")


class Views:
    """With `masked`, sensitive values are hidden. Commands and pages use that."""

    def __init__(self, store: Store, masked: bool) -> None:
        self.store, self._masked = store, masked

    def mask(self) -> Collection[str] | None:
        return queries.sensitive_names(self.store) if self._masked else None

    def plain(self, text: str) -> Any:
        return plain(Packed(text), self.mask())

    def record(self, run_id: str, *more: str) -> tuple[RunRecord, list[str | None]]:
        text, *others = queries.fields(self.store, run_key(run_id), ["run", *more])
        if text is None:
            raise no_such_run(run_id)
        return json.loads(text), others

    def summary(self, run_id: str) -> RunSummary:
        return RunSummary(**summary_fields(self.record(run_id)[0]))

    def outcome(self, run: RunRecord, result: str | None) -> tuple[Any, str | None]:
        """The output and the error."""
        if run["status"] == "completed" and result:
            return plain(Packed(result.partition("\n")[2]), self.mask()), None
        failed = run["status"] == "failed" and "error" not in run  # An undo's failure stands in the run's record.
        return None, json.loads(result)["summary"] if failed and result else run.get("error")

    def info(self, run_id: str) -> RunInfo:
        key = run_key(run_id)
        run, (result,) = self.record(run_id, f"o{keys.ROOT}")
        output, error = self.outcome(run, result)
        mask = self.mask()
        notes = list(self.whole_log(run_id, ("message", "warning"))) if run.get("notes") else []
        return RunInfo(
            **summary_fields(run),
            output=output,
            error=error,
            state=shown_state(queries.state(self.store, key, run), mask),
            messages=[entry.text for entry in notes if entry.kind == "message"],
            warnings=[entry.text for entry in notes if entry.kind == "warning"],
            requests=list(self.all_requests(run_id)) if run.get("requests") else [],
            usage=run.get("usage") or {},
            signals=list(self.waits(run)),
        )

    def waits(self, run: RunRecord) -> Iterator[SignalWait]:
        """Without those past their deadline, which no worker has swept yet."""
        if run.get("waits") and run["status"] not in ENDED:
            now = queries.now_ms(self.store)
            for x, awaited in signals.waits(self.store, run_key(run["id"])):
                if x.get("due", now + 1) > now:
                    yield SignalWait(**awaited, node=x["path"].rpartition("/")[0], deadline=moment(x.get("due")))

    def undoing(self, run_id: str) -> ExecutionInfo | None:
        """The second root of a run's tree, under which its steps are undone."""
        return self.execution(run_id, keys.UNDO_ROOT) if self.record(run_id, f"x{keys.UNDO_ROOT}")[1][0] else None

    def can_be_retried(self, run_id: str) -> bool:
        """For what is offered to people. lua/commands/retry.lua has the last word."""
        run, (root,) = self.record(run_id, f"x{keys.ROOT}")
        undone = "undo_error" not in run and json.loads(root or "{}").get("undone")
        return run["status"] == "stuck" or (run["status"] == "failed" and not undone)

    def has_steps_to_undo(self, run_id: str) -> bool:
        run, (root,) = self.record(run_id, f"x{keys.ROOT}")
        return "to_undo" in json.loads(root or "{}") and "cancelling" not in run

    def input(self, run_id: str) -> Any:
        return plain(Packed(self.record(run_id, f"i{keys.ROOT}")[1][0] or "null"), self.mask())

    def items(self, run_id: str) -> Progress | None:
        """How far the run's widest fan-out has got, if it has one."""
        batch = self.record(run_id)[0].get("batch")
        parent = batch and json.loads(self.record(run_id, f"x{batch}")[1][0] or "{}")
        return Progress(done=parent["children"] - parent.get("open", 0), total=parent["children"]) if parent else None

    def runs(
        self, status: str | None = None, flow: str | None = None, cursor: str | None = None, limit: int = 50
    ) -> Page[RunSummary]:
        found, following = queries.runs(self.store, status, flow, cursor_number(cursor), limit)
        return Page(items=[RunSummary(**summary_fields(run)) for _, run in found], next=following and str(following))

    def request(self, request_id: str) -> Request:
        """Open or settled."""
        for request in self.requests_by_id([request_id]):
            return request
        raise no_such_request(request_id)

    def requests(
        self,
        run_id: str | None = None,
        flow: str | None = None,
        role: str | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[Request]:
        """Open ones, oldest first. The role "" finds those that name none. Two filters may give short pages."""
        index = (
            f"run:{run_key(run_id)}"
            if run_id
            else f"role:{role}"
            if role is not None
            else f"flow:{flow}"
            if flow
            else "all"
        )
        ids, following = queries.open_requests(self.store, index, cursor_number(cursor), limit)
        items = [
            request
            for request in self.requests_by_id(ids)
            if request.status == "open"
            and flow in (None, "", request.flow)
            and role in (None, *(request.roles or [""]))
        ]
        return Page(items=items, next=following and str(following))

    def all_requests(self, run_id: str | None = None) -> Iterator[Request]:
        page = self.requests(run_id, limit=500)
        yield from page.items
        while page.next:
            page = self.requests(run_id, cursor=page.next, limit=500)
            yield from page.items

    def requests_by_id(self, ids: list[str]) -> list[Request]:
        found = queries.requests(self.store, ids)
        mask = self.mask() if found else None
        now = queries.now_ms(self.store) if any("deadline" in record for _, record, _ in found) else 0
        return [_request(id, record, run, mask, now) for id, record, run in found]

    def decisions(self, ids: list[str]) -> list[tuple[RunRecord, Decision]]:
        from orchestrator.values.schema import masked  # jsonschema would slow every command's start.

        found = queries.requests(self.store, ids)
        mask, now = (self.mask(), queries.now_ms(self.store)) if found else (None, 0)
        decisions = []
        for id, record, run in found:
            request = _request(id, record, run, mask, now)
            answer = masked(request.response_schema, json.loads(record["answer"])) if "answer" in record else None
            decisions.append((run, Decision(**dict(request), answer=answer, settled_at=moment(record.get("settled")))))
        return decisions

    def refused_answer(self, request_id: str, by: str) -> tuple[Any] | None:
        """This person's last answer, masked, if a validator has refused it."""
        from orchestrator.values.schema import masked

        for _, record, _ in queries.requests(self.store, [request_id]):
            if "refused" in record and record.get("refused_who") == person(by):
                return (masked(json.loads(record["body"])["schema"], json.loads(record["refused"])),)
        return None

    def execution(self, run_id: str, id: str = keys.ROOT, longest: int | None = None) -> ExecutionInfo:
        """A value of more than `longest` characters is replaced by a note of its size."""
        run, (text,) = self.record(run_id, f"x{id}")
        if text is None:
            raise NotFoundError(f"The run {run_id!r} has no execution {id!r}.")
        return self.executions(run, [(id, json.loads(text))], longest)[0]

    def children(
        self, run_id: str, parent: str = keys.ROOT, offset: int = 0, limit: int = 100, longest: int | None = None
    ) -> list[ExecutionInfo]:
        """In order of calling, timers among them."""
        found = queries.children(self.store, run_key(run_id), parent, offset, limit)
        return self.executions(self.record(run_id)[0], found, longest)

    def executions(
        self, run: RunRecord, found: list[tuple[str, ExecutionRecord]], longest: int | None
    ) -> list[ExecutionInfo]:
        texts = queries.fields(self.store, run_key(run["id"]), [kind + id for id, _ in found for kind in "io"])
        mask = self.mask()

        def value(text: str | None) -> Any:
            if longest is not None and text and len(text) > longest:
                return f"({len(text):,} characters)"
            return plain(Packed(text or "null"), mask)

        holding_up = limits.holding_up(self.store, (x["waits"] for _, x in found if "waits" in x))
        views = []
        for (id, x), given, result in zip(found, texts[::2], texts[1::2], strict=True):
            status: Any = _shown_status(id, x, run)
            if limit := holding_up.get(x.get("waits", "")) if x["status"] == "delayed" else None:
                status = "queued"
            failure = json.loads(result) if result and status in ("failed", "retrying") else {}
            views.append(ExecutionInfo(
                id=id, name=x["name"], path=x["path"], status=status, attempts=x.get("retries", 0) + 1,
                worker=x.get("worker"), queue=x["queue"], created_at=moment(x["created"]),
                started_at=moment(x.get("started")), ended_at=moment(x.get("ended")), children=x.get("children", 0),
                open_children=x.get("open", 0), undone=x.get("step") == "undone",
                input=x["delay"] / 1000 if "delay" in x and "mailbox" not in x else value(given),
                output=value(result.partition("\n")[2]) if result and status == "completed" else None,
                error=run.get("error") if status == "stuck" else failure.get("summary"),
                traceback=failure.get("traceback"), labels=x.get("labels") or {}, limit=limit,
            ))  # fmt: skip
        return views

    def log(self, run_id: str, after: str | None = None, limit: int = 500, block_seconds: float = 0) -> list[LogEntry]:
        """The entries after the one with the id `after`. Waits up to `block_seconds` (at most 5) for the first."""
        found = queries.log(self.store, run_key(run_id), checked_entry_id(after) or "0", limit, min(block_seconds, 5))
        return [LogEntry(id=id, at=moment(e["at"]), kind=e["kind"], subject=e["id"], text=e["text"]) for id, e in found]

    def whole_log(self, run_id: str, kinds: Collection[str]) -> Iterator[LogEntry]:
        after = None
        while entries := self.log(run_id, after, 1000):
            yield from (entry for entry in entries if entry.kind in kinds)
            if len(entries) < 1000:
                return
            after = entries[-1].id

    def audit(
        self, run_id: str | None = None, cursor: str | None = None, limit: int = 50, newest_first: bool = True
    ) -> Page[AuditEntry]:
        """Always masked: the real values were never written there."""
        found = audit.entries(
            self.store, run_key(run_id) if run_id else None, checked_entry_id(cursor), limit + 1, newest_first
        )
        items = [stored_audit_entry(id, record) for id, record in found[:limit]]
        return Page(items=items, next=items[-1].id if len(found) > limit else None)

    def workers(self) -> list[Worker]:
        ready = (Worker(**about) for about in queries.workers(self.store) if about["ready"])
        return sorted(ready, key=lambda worker: worker.name)

    def flows(self) -> list[Flow]:
        return [Flow(name=name, **about) for name, about in queries.flows(self.store).items()]

    def flow(self, name: str) -> Flow | None:
        return next((flow for flow in self.flows() if flow.name == name), None)

    def display(self, flow: str) -> Display:
        return found.display if (found := self.flow(flow)) else UNDECLARED


def _shown_status(id: str, x: ExecutionRecord, run: RunRecord) -> str:
    if x["status"] in ("suspended", "sleeping") and x.get("load") == WAITING:
        return "waiting"
    if x["status"] == "delayed" and id == keys.ROOT and "starts_at" in run and "started" not in x:
        return "sleeping"
    return STATUSES[x["status"]].shown


def summary_fields(run: RunRecord) -> dict[str, Any]:
    return {
        "id": run["id"],
        "flow": run["flow"],
        "status": run["status"],
        "started_by": run.get("by"),
        "started_at": moment(run["created"]),
        "ended_at": moment(run.get("ended")),
        "executions": Progress(done=run.get("finished", 0), total=run["total"]),
        "open_requests": 0 if run["status"] in ENDED else run.get("requests", 0),
        "starts_at": moment(run.get("starts_at")),
        "undoing": "undoing" in run and run["status"] not in ENDED,
        "undone": run.get("undone", 0),
        "labels": run.get("labels") or {},
        "erased_at": moment(run.get("erased")),
        "priority": run.get("priority", "normal"),
        "paused": "paused" in run and run["status"] not in ("completed", "cancelled"),
    }


def _request(id: str, record: RequestRecord, run: RunRecord, mask: Collection[str] | None, now: int) -> Request:
    body, status = json.loads(record["body"]), record["status"]
    if status == "open" and run["status"] in ENDED:
        status = "closed"
    elif status == "open" and record.get("deadline", now + 1) <= now:
        status = "expired"  # No worker has swept it yet.
    return Request(
        id=id, run_id=run["id"], flow=run["flow"], node=json.loads(record["shown"])["node"], status=status,
        message=body["message"], payload=plain(Packed(body["payload"]), mask), response_schema=body["schema"],
        roles=record.get("roles", []), policy_version=body["policy_version"],
        exclude_starter=record.get("exclude_starter", False), separate=record.get("separate"),
        opened_at=moment(record["opened"]), deadline=moment(record.get("deadline")), reason=record.get("reason"),
        answered_by=record.get("by"),
    )  # fmt: skip


def stored_audit_entry(id: str, record: AuditRecord) -> AuditEntry:
    facts, detail = audit.split_detail(record)
    at, by = moment(record["at"]), record["by"] or None
    return audit_entry(id, at, record["action"], record.get("run_id"), record.get("flow"), by, detail | facts)


def audit_entry(
    id: str, at: dt.datetime, action: str, run_id: str | None, flow: str | None, by: str | None, detail: dict[str, Any]
) -> AuditEntry:
    named = {name: detail.pop(name) for name in _AUDIT_DETAILS if name in detail}
    return AuditEntry(
        id=audit.shown(id), at=at, action=action, run_id=run_id, flow=flow, by=by, details=detail or None, **named
    )


def shown_state(stored: dict[str, str], mask: Collection[str] | None) -> dict[str, Any]:
    return {
        name: MASK if mask and name.rpartition(":")[2] in mask else plain(Packed(text), mask)
        for name, text in sorted(stored.items())
        if name.isprintable() and not name.startswith("temp:")
    }
