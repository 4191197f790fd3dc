"""Connections to the shop, on SQLite or PostgreSQL.

A process has few, and many threads. So hold one at a time, and none while waiting for anything else.
"""

import json
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Dialect,
    Engine,
    QueuePool,
    Text,
    bindparam,
    column,
    create_engine,
    func,
    inspect,
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError, NotSupportedError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import CreateColumn
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import NullType, TypeDecorator

from flows.refunds import sample
from flows.refunds.settings import settings
from flows.refunds.tables import metadata, refund_attempts
from orchestrator import OrchestratorError, RetryConfig, Settings

# PostgreSQL raises NotSupportedError, once, for a prepared statement whose table has gained a column.
PASSING_ERRORS = (OperationalError, PoolTimeoutError, NotSupportedError)
SHOP_RETRY = RetryConfig(max_attempts=6, initial_delay=0.5, exceptions=list(PASSING_ERRORS))
_LOCK = select(func.pg_advisory_xact_lock(func.hashtext(bindparam("name"))))
_WAIT_SECONDS = 300  # for a connection, behind all the orders that the process has in flight
_opening = threading.Lock()


class _Ids(TypeDecorator[Iterable[str]]):
    impl, cache_ok = NullType, True

    def process_bind_param(self, value: Iterable[str] | None, dialect: Dialect) -> str | list[str]:
        """An id with a NUL matches nothing: PostgreSQL would refuse the whole list."""
        ids = [id for id in dict.fromkeys(value or ()) if "\0" not in id]
        return json.dumps(ids) if dialect.name == "sqlite" else ids


class _Elements(FunctionElement[str]):
    inherit_cache = True
    name = "elements"


@compiles(_Elements)
def _elements(element: _Elements, compiler: Any, **options: Any) -> str:
    # An array, whose length PostgreSQL's planner knows.
    call = "json_each({})" if compiler.dialect.name == "sqlite" else "(SELECT unnest(CAST({} AS varchar[])) AS value)"
    return call.format(compiler.process(element.clauses, **options))


# The ids in the parameter `asked`, as a table. One statement does for any number, and a row that is joined to it
# says which id it answers, also where the shop's column ignores case or pads with spaces.
ASKED = _Elements(bindparam("asked", type_=_Ids)).table_valued(column("value", Text), name="asked")
_TRY_LOCKS = select(ASKED.c.value).where(func.pg_try_advisory_xact_lock(func.hashtext("refunds:" + ASKED.c.value)))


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


@contextmanager
def writing_where_free(locks: set[str]) -> Iterator[tuple[Connection, set[str]]]:
    """As `writing`, with those of the `locks` that it could take. It waits for no single one, so it cannot deadlock."""
    if not locks:
        with reading() as connection:
            yield connection, locks
        return
    with _shop().begin() as connection:
        if connection.dialect.name == "sqlite":
            _take(connection, "all")
        else:
            locks = set(connection.scalars(_TRY_LOCKS, {"asked": locks}))
        yield connection, locks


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
    if address and url.password is not None and address.split(":", 2)[2].count("@") > 1:
        # Errors would show the password's end as the host.
        raise OrchestratorError("SHOP_DATABASE_URL has a second @. In a password, write it as %40.")
    url = url if "+" in url.drivername else url.set(drivername="postgresql+psycopg")
    try:
        # Each statement must see what was committed before its transaction got the lock.
        return create_engine(
            url, pool_pre_ping=True, pool_size=settings.shop_connections, isolation_level="READ COMMITTED", **pool
        )
    except ImportError as error:
        raise OrchestratorError(f"The shop's driver is missing ({error}). Install orchestrator[postgres].") from None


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
    present = {each["name"] for each in inspect(connection).get_columns(refund_attempts.name)}
    for ours in refund_attempts.columns:
        if ours.name not in present:
            definition = CreateColumn(ours).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {refund_attempts.name} ADD COLUMN {definition}")
