"""The tables, as the latest migration leaves them. docs/archive.md describes them for readers."""

import datetime as dt
import json
from typing import Any

import sqlalchemy as sa


def storable(text: str) -> str:
    """With what PostgreSQL cannot hold spelled out: the zero character, and half of a surrogate pair."""
    return (text if text.isascii() else text.encode(errors="backslashreplace").decode()).replace("\0", "\\x00")


class Text(sa.TypeDecorator[str]):
    impl, cache_ok = sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


class Time(sa.TypeDecorator[dt.datetime]):
    """In UTC, also in SQLite, which keeps no zone."""

    impl, cache_ok = sa.DateTime(timezone=True), True

    def process_bind_param(self, value: dt.datetime | None, dialect: sa.Dialect) -> dt.datetime | None:
        return value and value.astimezone(dt.UTC)

    def process_result_value(self, value: dt.datetime | None, dialect: sa.Dialect) -> dt.datetime | None:
        return value and (value.astimezone(dt.UTC) if value.tzinfo else value.replace(tzinfo=dt.UTC))


class _JsonText(sa.TypeDecorator[Any]):
    """For SQLite, where a column of the type JSON would round a value that is one large number."""

    impl, cache_ok = sa.Text, True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


# Not jsonb, which changes the order of keys and refuses some text.
Json = sa.JSON(none_as_null=True).with_variant(_JsonText(), "sqlite")
metadata = sa.MetaData()


def _columns(kind: Any, names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **options) for name in names.split()]


progress = sa.Table(
    "archive_progress",
    metadata,
    *_columns(Text, "namespace", primary_key=True),
    *_columns(Text, "id audit_id audit_hash", nullable=False),
    *_columns(sa.BigInteger, "audit_position sequence", nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    *_columns(Text, "uid", primary_key=True),
    *_columns(Text, "namespace id flow status priority", nullable=False),
    *_columns(sa.BigInteger, "sequence steps steps_finished steps_undone labelled", nullable=False),
    *_columns(Text, "started_by error traceback"),
    *_columns(Time, "started_at ended_at", nullable=False),
    *_columns(Time, "starts_at erased_at"),
    *_columns(Json, "labels input output state messages warnings usage shared_scopes"),
    sa.Index("runs_by_id", "id"),
    sa.Index("runs_by_sequence", "namespace", "sequence"),
    sa.Index("runs_by_flow", "namespace", "flow", "sequence"),
    sa.Index("runs_by_status", "namespace", "status", "sequence"),
    sa.Index("runs_by_start", "namespace", "started_at"),
)

executions = sa.Table(
    "executions",
    metadata,
    *_columns(Text, "run_uid", primary_key=True),
    *_columns(sa.BigInteger, "number", primary_key=True, autoincrement=False),
    *_columns(Text, "namespace run_id id node path status queue", nullable=False),
    *_columns(sa.BigInteger, "sequence attempts", nullable=False),
    *_columns(Text, "worker error traceback"),
    *_columns(Time, "created_at", nullable=False),
    *_columns(Time, "started_at ended_at"),
    *_columns(Json, "labels input output"),
    sa.Index("executions_by_id", "run_uid", "id"),
)

labels = sa.Table(
    "labels",
    metadata,
    *_columns(Text, "run_uid", primary_key=True),
    *_columns(sa.BigInteger, "number", primary_key=True, autoincrement=False),
    *_columns(Text, "name", primary_key=True),
    *_columns(Text, "namespace value", nullable=False),
    *_columns(sa.BigInteger, "run_sequence", nullable=False),
    *_columns(sa.BigInteger, "sequence"),
    sa.Index("labels_of_executions", "name", "value", "namespace", "sequence"),
    sa.Index("labels_of_runs", "name", "value", "namespace", "run_sequence"),
)

requests = sa.Table(
    "requests",
    metadata,
    *_columns(Text, "id", primary_key=True),
    *_columns(Text, "run_uid namespace run_id flow path status", nullable=False),
    *_columns(Text, "message policy_version separate reason answered_by"),
    *_columns(sa.Boolean, "exclude_starter", nullable=False),
    *_columns(Time, "opened_at", nullable=False),
    *_columns(Time, "deadline settled_at"),
    *_columns(Json, "roles payload response_schema answer"),
    sa.Index("requests_by_run", "run_uid", "path"),
)

audit = sa.Table(
    "audit",
    metadata,
    *_columns(Text, "namespace", primary_key=True),
    *_columns(sa.BigInteger, "position", primary_key=True, autoincrement=False),
    *_columns(Text, "id action hash", nullable=False),
    *_columns(Time, "at", nullable=False),
    *_columns(Text, "run_id flow actor salt detail_hash"),
    *_columns(Json, "facts detail"),
    sa.Index("audit_by_id", "namespace", "id", unique=True),
    sa.Index("audit_by_run", "namespace", "run_id", "id"),
    sa.Index("audit_by_actor", "namespace", "actor", "id"),
    sa.Index("audit_by_action", "namespace", "action", "id"),
    sa.Index("audit_by_time", "namespace", "at"),
)
