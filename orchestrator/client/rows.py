"""What a reader sees as the archive's rows, and back. Values go in as the pages show them, which is masked."""

import json
from collections.abc import Collection
from typing import Any

from orchestrator.client.models import AuditEntry, Decision, ExecutionInfo, FoundExecution, LogEntry, Progress
from orchestrator.client.views import Views, audit_entry, moment, shown_state
from orchestrator.store import audit, queries
from orchestrator.store.protocol.records import AuditRecord, RunRecord
from orchestrator.values.codec import Packed, plain

Row = dict[str, Any]
_OF_AN_EXECUTION = {"id", "path", "status", "attempts", "worker", "queue", "created_at", "started_at", "ended_at"}
_OF_AN_EXECUTION |= {"labels", "input", "output", "error", "traceback"}
_OF_A_REQUEST = {"id", "run_id", "flow", "status", "message", "payload", "response_schema", "roles", "policy_version"}
_OF_A_REQUEST |= {
    "exclude_starter",
    "separate",
    "opened_at",
    "deadline",
    "reason",
    "answered_by",
    "answer",
    "settled_at",
}


def of_run(
    views: Views, mask: Collection[str], run: RunRecord, given: str | None, result: str | None, log: list[LogEntry]
) -> Row:
    output, error = views.outcome(run, result)
    key, kept = queries.run_key(run["id"]), "erased" not in run
    values = {
        "labels": run.get("labels") or {},
        "input": plain(Packed(given or "null"), mask),
        "output": output,
        "error": error,
        "traceback": json.loads(result).get("traceback") if result and run["status"] == "failed" else None,
        # A user's state and a flow's belong to no run, and stay in Redis.
        "state": shown_state(queries.state_of(views.store, [run["session"]]), mask),
        "messages": [entry.text for entry in log if entry.kind == "message"],
        "warnings": [entry.text for entry in log if entry.kind == "warning"],
    }
    return (values if kept else dict.fromkeys(values)) | {
        "uid": run["nonce"], "id": run["id"], "flow": run["flow"], "status": run["status"], "sequence": run["order"],
        "started_by": run.get("by"), "started_at": moment(run["created"]), "ended_at": moment(run["ended"]),
        "erased_at": moment(run.get("erased")), "steps": run["total"], "steps_finished": run.get("finished", 0),
        "labelled": run.get("labelled", 0), "usage": run.get("usage") or {}, "steps_undone": run.get("undone", 0),
        "priority": run.get("priority", "normal"), "starts_at": moment(run.get("starts_at")),
        "shared_scopes": sorted({run["session"], run["user"], *run.get("shared", ())} - {f"r{key}"}),
    }  # fmt: skip


def summary_fields(row: Row) -> dict[str, Any]:
    same = ("id", "flow", "status", "priority", "started_by", "started_at", "starts_at", "ended_at", "erased_at")
    return {name: row[name] for name in same} | {
        "undone": row["steps_undone"],
        "executions": Progress(done=row["steps_finished"], total=row["steps"]),
        "open_requests": 0,
        "labels": row["labels"] or {},
        "archived": True,
    }


def root_execution(row: Row) -> ExecutionInfo:
    """Its children are the labelled executions, since the archive has no others."""
    return ExecutionInfo(
        id="root", name=row["flow"], path=f"{row['flow']}@1", status=row["status"], attempts=1, worker=None, queue="",
        created_at=row["started_at"], started_at=row["started_at"], ended_at=row["ended_at"], children=row["labelled"],
        open_children=0, input=row["input"], output=row["output"], error=row["error"], traceback=row["traceback"],
    )  # fmt: skip


def of_execution(info: ExecutionInfo, number: int, sequence: int) -> Row:
    return {name: getattr(info, name) for name in _OF_AN_EXECUTION} | {
        "node": info.name,
        "number": number,
        "sequence": sequence,
    }


def execution(row: Row, flow: str) -> FoundExecution:
    return FoundExecution(
        **{name: row[name] for name in _OF_AN_EXECUTION}, name=row["node"], node=row["node"], children=0,
        open_children=0, run_id=row["run_id"], flow=flow, archived=True,
    )  # fmt: skip


def of_request(run: RunRecord, decision: Decision) -> Row:
    return {name: getattr(decision, name) for name in _OF_A_REQUEST} | {"path": decision.node, "run_uid": run["nonce"]}


def decision(row: Row) -> Decision:
    return Decision(**{name: row[name] for name in _OF_A_REQUEST}, node=row["path"])


def of_audit_entry(id: str, record: AuditRecord) -> Row:
    facts, detail = audit.split_detail(record)
    return {
        "id": id, "at": moment(record["at"]), "action": record["action"], "run_id": record.get("run_id"),
        "flow": record.get("flow"), "actor": record["by"] or None, "facts": facts or None, "detail": detail or None,
    }  # fmt: skip


def entry(row: Row) -> AuditEntry:
    detail = (row["detail"] or {}) | (row["facts"] or {})
    return audit_entry(row["id"], row["at"], row["action"], row["run_id"], row["flow"], row["actor"], detail)
