"""Connections to the shop, on SQLite or PostgreSQL.

A process has few, and many threads. So hold one at a time, and none while waiting for anything else.
"""

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    QueuePool,
    bindparam,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError, DisconnectionError, NotSupportedError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.schema import CreateColumn

from flows.refunds import sample
from flows.refunds.settings import settings
from flows.refunds.tables import metadata, refund_attempts
from orchestrator import OrchestratorError, RetryConfig, Settings

# PostgreSQL raises NotSupportedError, once, for a prepared statement whose table has gained a column.
PASSING_ERRORS = (OperationalError, PoolTimeoutError, NotSupportedError)
SHOP_RETRY = RetryConfig(max_attempts=6, initial_delay=0.5, exceptions=list(PASSING_ERRORS))
_LOCK = select(func.pg_advisory_xact_lock(func.hashtext(bindparam("name"))))
_WAIT_SECONDS = 300  # for a connection, behind all the orders that the process has in flight
_IDLE_SECONDS = 1
_opening = threading.Lock()


def today() -> date:
    return datetime.now(UTC).date()


@contextmanager
def reading() -> Iterator[Connection]:
    """Outside a transaction, whose rollback would cost PostgreSQL's driver its prepared statements."""
    with _shop().connect() as connection:
        if connection.dialect.name != "sqlite":  # which begins none for a read
            connection.execution_options(isolation_level="AUTOCOMMIT")
        yield connection


@contextmanager
def writing(lock: str) -> Iterator[Connection]:
    """A transaction that runs alone among all those, in any process, that name the same `lock`."""
    with _shop().begin() as connection:
        _take(connection, lock)
        yield connection


def _take(connection: Connection, lock: str) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(_LOCK, {"name": f"refunds:{lock}"})


def _shop() -> Engine:
    with _opening:
        # Keyed by process, since a connection must not cross a fork.
        engine = _engine(settings.shop_database_url, os.getpid())
        _prepare(engine, today())
        return engine


@cache
def _engine(address: str | None, process: int) -> Engine:
    url, pool = _url(address), {"poolclass": QueuePool, "max_overflow": 0, "pool_timeout": _WAIT_SECONDS}
    if url.get_backend_name() == "sqlite":
        # One connection, so that threads queue for it. Waiting for SQLite's own lock is sleeping and trying again.
        engine = create_engine(url, connect_args={"timeout": 30}, pool_size=1, **pool)
        if address is None:  # one sync for a commit, and no waiting for readers; a user's file keeps its own mode
            with engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        return engine
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise OrchestratorError("SHOP_DATABASE_URL must name a SQLite or PostgreSQL database.")
    url = url if "+" in url.drivername else url.set(drivername="postgresql+psycopg")
    try:
        # Each statement must see what was committed before its transaction got the lock.
        engine = create_engine(url, pool_size=settings.shop_connections, isolation_level="READ COMMITTED", **pool)
    except ImportError as error:
        raise OrchestratorError(f"The shop's driver is missing ({error}). Install orchestrator[postgres].") from None
    _test_idle_connections(engine)
    return engine


def _test_idle_connections(engine: Engine) -> None:
    """As `pool_pre_ping`, but for those in steady use, where it would be one round trip in six."""

    @event.listens_for(engine, "checkin")
    def note_time(_: Any, entry: Any) -> None:
        entry.info["used"] = time.monotonic()

    @event.listens_for(engine, "checkout")
    def ping(connection: Any, entry: Any, _: Any) -> None:
        if time.monotonic() - entry.info.get("used", math.inf) > _IDLE_SECONDS:
            try:
                engine.dialect.do_ping(connection)
            except engine.dialect.loaded_dbapi.Error as error:
                raise DisconnectionError from error  # the pool then connects afresh


def _url(address: str | None) -> URL:
    if address is None:
        folder = Settings().data_dir
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return URL.create("sqlite", database=str(folder / "shop.db"))
    try:
        return make_url(address)
    except (ArgumentError, ValueError):
        raise OrchestratorError(
            "SHOP_DATABASE_URL is not a database URL. Write sqlite:///shop.db or postgresql://user:password@host/shop."
        ) from None


@lru_cache(maxsize=1)
def _prepare(engine: Engine, day: date) -> None:
    with engine.begin() as connection:
        _take(connection, "tables")
        metadata.create_all(connection)
        _add_columns(connection)
        if settings.shop_database_url is None or settings.shop_sample_orders:
            sample.refresh(connection, day)


def _add_columns(connection: Connection) -> None:
    """Only to our own table: the shop's are never altered."""
    present = {column["name"] for column in inspect(connection).get_columns(refund_attempts.name)}
    for column in refund_attempts.columns:
        if column.name not in present:
            definition = CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {refund_attempts.name} ADD COLUMN {definition}")
