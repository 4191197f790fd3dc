"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
JSON = sa.JSON().with_variant(sa.Text(), "sqlite")
TIME = sa.DateTime(timezone=True)
NUMBER = sa.BigInteger()


def _required(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, autoincrement=False) for name in names.split()]


def _optional(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "archive_progress",
        *_required(TEXT, "namespace id audit_id audit_hash"),
        *_required(NUMBER, "audit_position sequence"),
        sa.PrimaryKeyConstraint("namespace"),
    )
    op.create_table(
        "runs",
        *_required(TEXT, "id flow status priority"),
        *_optional(TEXT, "started_by"),
        *_required(TIME, "started_at ended_at"),
        *_optional(TIME, "starts_at erased_at"),
        *_optional(JSON, "labels input output state messages warnings usage shared_scopes"),
        *_optional(TEXT, "error traceback"),
        *_required(NUMBER, "steps steps_finished steps_undone labelled sequence"),
        *_required(TEXT, "uid namespace"),
        sa.PrimaryKeyConstraint("uid"),
        sa.Index("runs_by_id", "id"),
        sa.Index("runs_by_sequence", "namespace", "sequence"),
        sa.Index("runs_by_flow", "namespace", "flow", "sequence"),
        sa.Index("runs_by_status", "namespace", "status", "sequence"),
        sa.Index("runs_by_start", "namespace", "started_at"),
    )
    op.create_table(
        "executions",
        *_required(TEXT, "run_id id node path status queue"),
        *_optional(JSON, "labels input output"),
        *_optional(TEXT, "error traceback worker"),
        *_required(TIME, "created_at"),
        *_optional(TIME, "started_at ended_at"),
        *_required(NUMBER, "attempts number sequence"),
        *_required(TEXT, "run_uid namespace"),
        sa.PrimaryKeyConstraint("run_uid", "number"),
        sa.Index("executions_by_id", "run_uid", "id"),
    )
    op.create_table(
        "labels",
        *_required(TEXT, "name value run_uid namespace"),
        *_required(NUMBER, "number run_sequence"),
        *_optional(NUMBER, "sequence"),
        sa.PrimaryKeyConstraint("run_uid", "number", "name"),
        sa.Index("labels_of_executions", "name", "value", "namespace", "sequence"),
        sa.Index("labels_of_runs", "name", "value", "namespace", "run_sequence"),
    )
    op.create_table(
        "requests",
        *_required(TEXT, "id run_id flow path status"),
        *_optional(TEXT, "message answered_by reason policy_version separate"),
        *_optional(JSON, "payload answer roles response_schema"),
        *_required(sa.Boolean(), "exclude_starter"),
        *_required(TIME, "opened_at"),
        *_optional(TIME, "deadline settled_at"),
        *_required(TEXT, "run_uid namespace"),
        sa.PrimaryKeyConstraint("id"),
        sa.Index("requests_by_run", "run_uid", "path"),
    )
    op.create_table(
        "audit",
        *_required(NUMBER, "position"),
        *_required(TIME, "at"),
        *_required(TEXT, "action"),
        *_optional(TEXT, "actor run_id flow"),
        *_optional(JSON, "facts detail"),
        *_optional(TEXT, "salt detail_hash"),
        *_required(TEXT, "hash id namespace"),
        sa.PrimaryKeyConstraint("namespace", "position"),
        sa.Index("audit_by_id", "namespace", "id", unique=True),
        sa.Index("audit_by_run", "namespace", "run_id", "id"),
        sa.Index("audit_by_actor", "namespace", "actor", "id"),
        sa.Index("audit_by_action", "namespace", "action", "id"),
        sa.Index("audit_by_time", "namespace", "at"),
    )
