"""Changes to the archive's runs. Each is safe to repeat."""

import datetime as dt
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from orchestrator.archive import tables
from orchestrator.archive.database import Session
from orchestrator.archive.tables import audit, executions, labels, requests, runs

Row = dict[str, Any]
_ERASED = ("labels", "input", "output", "state", "messages", "warnings", "error", "traceback")


def _insert(session: Session, table: sa.Table, rows: list[Row]) -> None:
    if not rows:
        return
    rows = [row | {"namespace": session.namespace} for row in rows]
    if session.sql.dialect.name != "postgresql":
        session.sql.execute(table.insert(), rows)
        return
    # COPY takes a fraction of the time of INSERT, on both sides.
    dialect, driver = session.sql.dialect, session.sql.connection.driver_connection
    columns = [(name, table.c[name].type.dialect_impl(dialect).bind_processor(dialect)) for name in rows[0]]
    statement = f"COPY {table.name} ({', '.join(map(dialect.identifier_preparer.quote, rows[0]))}) FROM STDIN"
    assert driver
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row([bind(row[name]) if bind else row[name] for name, bind in columns])
    except dialect.loaded_dbapi.Error as error:
        raise sa.exc.DBAPIError.instance(statement, None, error, dialect.loaded_dbapi.Error) from None


def _label_rows(run: Row, number: int, sequence: int | None, given: dict[str, str] | None) -> list[Row]:
    place = {"run_uid": run["uid"], "run_sequence": run["sequence"], "number": number, "sequence": sequence}
    return [place | {"name": name, "value": value} for name, value in (given or {}).items()]


def replace_runs(session: Session, rows: list[Row]) -> list[Row]:
    """Gives those that were written, whose executions and requests are then to be added. An erasure is never undone."""
    known = sa.select(runs.c.uid, runs.c.erased_at).where(runs.c.uid.in_(row["uid"] for row in rows))
    erased_at = {row.uid: row.erased_at for row in session.sql.execute(known)}
    rows = [row for row in rows if row["erased_at"] or not erased_at.get(row["uid"])]
    if stale := [row["uid"] for row in rows if row["uid"] in erased_at]:
        session.sql.execute(runs.delete().where(runs.c.uid.in_(stale)))
        for table in (executions, labels, requests):
            session.sql.execute(table.delete().where(table.c.run_uid.in_(stale)))
    _insert(session, runs, rows)
    _insert(session, labels, [label for row in rows for label in _label_rows(row, 0, None, row["labels"])])
    _reach(session, rows)
    return rows


def add_executions(session: Session, found: list[tuple[Row, Row]]) -> None:
    """Each after its run."""
    rows = [row | {"run_uid": run["uid"], "run_id": run["id"]} for run, row in found]
    _insert(session, executions, rows)
    _insert(
        session,
        labels,
        [x for run, row in found for x in _label_rows(run, row["number"], row["sequence"], row["labels"])],
    )
    _reach(session, rows)


def add_requests(session: Session, rows: list[Row]) -> None:
    _insert(session, requests, rows)


def _reach(session: Session, rows: list[Row]) -> None:
    if (highest := max((row["sequence"] for row in rows), default=0)) > session.progress["sequence"]:
        session.advance(sequence=highest)


def erase(session: Session, run_id: str, at: dt.datetime, before: int) -> None:
    """Every run that had this id by then, and their audit entries up to the position `before`."""
    own = (runs.c.namespace == session.namespace) & (runs.c.id == run_id) & (runs.c.started_at <= at)
    uids: Collection[str] = session.sql.scalars(sa.select(runs.c.uid).where(own)).all()
    gone = dict.fromkeys(_ERASED) | {
        "labelled": 0,
        "erased_at": sa.func.coalesce(runs.c.erased_at, sa.literal(at, tables.Time)),
    }
    session.sql.execute(runs.update().where(own).values(gone))
    for table in (executions, labels, requests):
        session.sql.execute(table.delete().where(table.c.run_uid.in_(uids)))
    entries = (audit.c.namespace == session.namespace) & (audit.c.position < before)
    emptying = audit.update().where(entries).values(detail=None, salt=None)
    session.sql.execute(emptying.filter_by(run_id=run_id))
    facts = session.sql.scalars(sa.select(audit.c.facts).where(entries).filter_by(run_id=run_id, action="receive"))
    if sendings := [{"sent": known["signal_entry"]} for known in facts if known and "signal_entry" in known]:
        session.sql.execute(emptying.where(audit.c.id == sa.bindparam("sent")), sendings)
