"""The connection to the archive, and its migrations."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.archive import tables
from orchestrator.errors import ArchiveUnavailableError, OrchestratorError

REVISION = "1"
VERSION_TABLE = "archive_version"
_MIGRATION_LOCK = 0x6F7263686172
# A reader gives up soon. A writer that has frozen loses its lock.
_POSTGRESQL_LIMITS = "SET lock_timeout = '5s'; SET idle_in_transaction_session_timeout = '60s'"
_POSTGRESQL_OPTIONS = {
    "connect_timeout": 3,
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
}


class Session(NamedTuple):
    """One transaction, on one namespace's rows."""

    sql: sa.Connection
    namespace: str
    progress: Any
    """The namespace's row of `archive_progress`, as the transaction found it."""

    def rows(self, query: sa.Select[Any]) -> list[dict[str, Any]]:
        return [dict(row) for row in self.sql.execute(query).mappings()]

    def advance(self, **values: Any) -> None:
        self.sql.execute(tables.progress.update().filter_by(namespace=self.namespace).values(values))
        self.progress.update(values)


class Archive:
    """Safe across threads and forks. It connects on first use."""

    def __init__(self, url: str, namespace: str | None) -> None:
        self._engine, self._namespace, self._process = _engine(url), namespace or "", os.getpid()
        self.place = self._engine.url.set(query={}).render_as_string()
        self._migrated = False

    @contextlib.contextmanager
    def _transaction(self, writes: bool) -> Iterator[sa.Connection]:
        if self._process != os.getpid():
            self._process = os.getpid()
            self._engine.dispose(close=False)
        try:
            with self._engine.connect() as sql:
                if sql.dialect.name == "sqlite":
                    if writes:
                        sql.exec_driver_sql("PRAGMA journal_mode = WAL")
                        sql.exec_driver_sql("PRAGMA secure_delete = ON")
                    sql.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                elif not writes:
                    sql.execution_options(isolation_level="REPEATABLE READ")
                yield sql
                sql.commit()
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            self._migrated = False
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            raise ArchiveUnavailableError(
                f"Cannot use the archive at {self.place}: {cause}. Start it, or correct ORCHESTRATOR_ARCHIVE_URL."
            ) from None

    @contextlib.contextmanager
    def reading(self) -> Iterator[Session | None]:
        """One snapshot, or None if no worker has written here yet. It needs only the right to read."""
        with self._transaction(writes=False) as sql:
            self._migrated = self._migrated or _revision(sql) == REVISION
            found = None
            if self._migrated or _revision(sql):
                found = sql.execute(tables.progress.select().filter_by(namespace=self._namespace)).mappings().first()
            yield found and Session(sql, self._namespace, dict(found))  # type: ignore[misc]

    @contextlib.contextmanager
    def writing(self) -> Iterator[Session]:
        """A namespace has one writer at a time. So what a writer reads from Redis is newer than what is here."""
        if not self._migrated:
            self._migrate()
        own = tables.progress.select().filter_by(namespace=self._namespace).with_for_update()
        with self._transaction(writes=True) as sql:
            if not (found := sql.execute(own).mappings().first()):
                _lock_out_migrations(sql)
                found = sql.execute(own).mappings().first()
            progress = dict(found or _first_progress(self._namespace))
            if not found:
                sql.execute(tables.progress.insert(), progress)
            yield Session(sql, self._namespace, progress)

    def _migrate(self) -> None:
        with self._transaction(writes=True) as sql:
            _lock_out_migrations(sql)
            revision = _revision(sql)
            if revision and int(revision) > int(REVISION):
                raise ArchiveUnavailableError(
                    f"A later release has changed the tables of the archive at {self.place}. Upgrade orchestrator here."
                )
            if revision != REVISION:
                from alembic import command, config

                setup = config.Config(attributes={"connection": sql, "version_table": VERSION_TABLE})
                setup.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
                command.upgrade(setup, REVISION)
        self._migrated = True

    def empty_journal(self) -> None:
        """SQLite's journal holds earlier versions of rows, which an erasure must not leave about."""
        if self._engine.dialect.name == "sqlite":
            with self._engine.connect() as sql:
                sql.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()


def _first_progress(namespace: str) -> dict[str, Any]:
    empty = {"audit_id": "", "audit_hash": "", "audit_position": 0, "sequence": 0}
    return {"namespace": namespace, "id": uuid.uuid4().hex[:12]} | empty


def _lock_out_migrations(sql: sa.Connection) -> None:
    """In SQLite the transaction itself has done so."""
    if sql.dialect.name == "postgresql":
        sql.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


def _revision(sql: sa.Connection) -> str | None:
    if not sa.inspect(sql).has_table(VERSION_TABLE):
        return None
    return sql.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def _engine(text: str) -> sa.Engine:
    remedy = "Set it like postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:////path/archive.db."
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise OrchestratorError(f"ORCHESTRATOR_ARCHIVE_URL is not a URL. {remedy}") from None
    if url.drivername in ("sqlite", "sqlite+pysqlite") and url.database not in (None, "", ":memory:"):
        # No pool, because an open SQLite file must not pass through a fork.
        return sa.create_engine(
            url, poolclass=sa.NullPool, connect_args={"isolation_level": None}, hide_parameters=True
        )
    if url.drivername not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise OrchestratorError(f"ORCHESTRATOR_ARCHIVE_URL must name PostgreSQL or an SQLite file. {remedy}")
    if url.password is not None and text.split(":", 2)[2].count("@") > 1:  # Errors would show its end as the host.
        raise OrchestratorError("ORCHESTRATOR_ARCHIVE_URL has a second @. In a password, write it as %40.")
    try:
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            # No prepared statements: a plan for one label's value is wrong for another's.
            connect_args={k: v for k, v in _POSTGRESQL_OPTIONS.items() if k not in url.query}
            | {"prepare_threshold": None},
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except ImportError:
        raise OrchestratorError(
            "An archive in PostgreSQL needs its driver: pip install 'orchestrator[postgres]'"
        ) from None

    @sa.event.listens_for(engine, "connect")
    def set_limits(connection: Any, _: Any) -> None:
        connection.execute(_POSTGRESQL_LIMITS)
        connection.commit()

    return engine
