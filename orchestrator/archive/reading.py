"""Queries of the archive. Each goes by an index, and reads a bounded number of rows."""

import datetime as dt
from collections.abc import Callable, Collection, Mapping
from typing import Any

import sqlalchemy as sa

from orchestrator.archive.database import Session
from orchestrator.archive.tables import audit, executions, labels, requests, runs

Row = dict[str, Any]
_Condition = tuple[object, Callable[[], sa.ColumnElement[bool]]]
_LARGE = ("input", "output", "state", "messages", "warnings", "error", "traceback")
_SUMMARY = [column for column in runs.c if column.name not in _LARGE]
_COUNTED = 2000
_RUNS_SCANNED = 1000


def run(session: Session, run_id: str, whole: bool = True) -> Row | None:
    """The latest, should Redis have let two runs have this id."""
    query = sa.select(*(runs.c if whole else _SUMMARY))
    found = session.rows(
        query.filter_by(namespace=session.namespace, id=run_id).order_by(runs.c.started_at.desc()).limit(1)
    )
    return found[0] if found else None


def run_ids(session: Session, after: str, limit: int) -> list[tuple[str, str]]:
    """Pairs of uid and id, in order of uid."""
    query = sa.select(runs.c.uid, runs.c.id).filter_by(namespace=session.namespace).where(runs.c.uid > after)
    return [(uid, id) for uid, id in session.sql.execute(query.order_by(runs.c.uid).limit(limit))]


def _labelled(session: Session, table: Any, name: str, value: str) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.name == name, table.c.value == value, table.c.namespace == session.namespace)


def _rarest_first(session: Session, wanted: Mapping[str, str]) -> list[tuple[str, str]]:
    """A planner knows how common a name is and how common a value, but not a pair."""

    def count(label: tuple[str, str]) -> int:
        first = sa.select(labels.c.sequence).where(_labelled(session, labels, *label)).order_by(labels.c.sequence)
        return session.sql.scalar(sa.select(sa.func.count()).select_from(first.limit(_COUNTED).subquery())) or 0

    return sorted(wanted.items(), key=count) if len(wanted) > 1 else list(wanted.items())


def find_runs(
    session: Session,
    flow: str | None,
    status: str | None,
    wanted: Mapping[str, str],
    since: dt.datetime | None,
    until: dt.datetime | None,
    before: int | None,
    limit: int,
) -> tuple[list[Row], int | None]:
    """Newest first, with the sequence number below which it has not looked."""
    lowest = _sequence_near(session, runs.c.started_at >= since, latest=False) if since else 0
    highest = _sequence_near(session, runs.c.started_at < until, latest=True) if until else 2**62
    if lowest is None or highest is None:
        return [], None
    before = highest + 1 if before is None else min(before, highest + 1)
    query = sa.select(*_SUMMARY).filter_by(namespace=session.namespace).order_by(runs.c.sequence.desc())
    query = query.where(runs.c.sequence >= lowest, runs.c.sequence < before)
    conditions: list[_Condition] = [
        (flow, lambda: runs.c.flow == flow),
        (status, lambda: runs.c.status == status),
        (since, lambda: runs.c.started_at >= since),
        (until, lambda: runs.c.started_at < until),
    ]
    query = query.where(*(condition() for given, condition in conditions if given))
    if not wanted:
        found = session.rows(query.limit(limit))
        return found, found[-1]["sequence"] if len(found) == limit else None
    rarest = _rarest_first(session, wanted)[0]
    for label in wanted.items():
        same_run = sa.select(labels.c.run_uid).where(
            _labelled(session, labels, *label), labels.c.run_sequence == runs.c.sequence
        )
        query = query.where(same_run.limit(1).scalar_subquery() == runs.c.uid)
    found, scanned = [], 0
    while len(found) < limit and scanned < _RUNS_SCANNED:
        sequences = _runs_with(session, rarest, before, limit)
        if sequences:
            found += session.rows(query.where(runs.c.sequence.in_(sequences)))
        if len(sequences) < limit or sequences[-1] < lowest:
            return found, None
        before, scanned = sequences[-1], scanned + limit
    return found, before


def _sequence_near(session: Session, condition: sa.ColumnElement[bool], latest: bool) -> int | None:
    """A time as a place in the order of runs. It looks at many, since a clock may have stepped back."""
    near = sa.select(runs.c.sequence).filter_by(namespace=session.namespace).where(condition)
    found = near.order_by(runs.c.started_at.desc() if latest else runs.c.started_at).limit(_RUNS_SCANNED).subquery()
    edge: int | None = session.sql.scalar(sa.select((sa.func.max if latest else sa.func.min)(found.c.sequence)))
    return edge


def _runs_with(session: Session, label: tuple[str, str], before: int, limit: int) -> list[int]:
    """It hops from run to run in the index, however many of a run's executions have the label."""

    def below(bound: Any) -> Any:
        query = sa.select(labels.c.run_sequence).where(
            _labelled(session, labels, *label), labels.c.run_sequence < bound
        )
        return query.order_by(labels.c.run_sequence.desc()).limit(1).correlate_except(labels).scalar_subquery()

    hops = sa.select(below(before).label("sequence"), sa.literal_column("1", sa.Integer).label("n")).cte(recursive=True)
    hops = hops.union_all(
        sa.select(below(hops.c.sequence), hops.c.n + sa.literal_column("1")).where(
            hops.c.sequence.is_not(None), hops.c.n < limit
        )
    )
    return [
        sequence
        for sequence in session.sql.scalars(sa.select(hops.c.sequence).order_by(hops.c.n))
        if sequence is not None
    ]


def find_executions(session: Session, wanted: Mapping[str, str], before: int | None, limit: int) -> list[Row]:
    """Newest first, each with its run's flow."""
    rarest, *others = _rarest_first(session, wanted)
    first = sa.select(labels.c.run_uid, labels.c.number).where(_labelled(session, labels, *rarest))
    first = first.where(labels.c.sequence < (2**62 if before is None else before))
    for name, value in others:
        other = labels.alias()
        same = sa.select(other.c.value).where(
            other.c.run_uid == labels.c.run_uid, other.c.number == labels.c.number, other.c.name == name
        )
        first = first.where(same.scalar_subquery() == value)
    page = first.order_by(labels.c.sequence.desc()).limit(limit).subquery()
    joined = page.join(executions, (executions.c.run_uid == page.c.run_uid) & (executions.c.number == page.c.number))
    flow = sa.select(runs.c.flow).where(runs.c.uid == executions.c.run_uid).scalar_subquery().label("flow")
    return session.rows(sa.select(executions, flow).select_from(joined).order_by(executions.c.sequence.desc()))


def labelled_paths(session: Session, run: Row, name: str, value: str) -> list[str]:
    """Of the run's executions that have the label."""
    numbers = sa.select(labels.c.number).where(
        _labelled(session, labels, name, value), labels.c.run_sequence == run["sequence"]
    )
    query = sa.select(executions.c.path).where(executions.c.run_uid == run["uid"], executions.c.number.in_(numbers))
    return list(session.sql.scalars(query))


def execution(session: Session, uid: str, id: str) -> list[Row]:
    return session.rows(executions.select().filter_by(run_uid=uid, id=id))


def labelled(session: Session, uid: str, offset: int, limit: int) -> list[Row]:
    query = executions.select().filter_by(run_uid=uid).where(executions.c.number.between(offset + 1, offset + limit))
    return session.rows(query.order_by(executions.c.number))


def request(session: Session, id: str) -> list[Row]:
    return session.rows(requests.select().filter_by(namespace=session.namespace, id=id))


def requests_under(session: Session, uid: str, path: str, limit: int) -> list[Row]:
    """Of the execution at `path`, and of those below it."""
    near = requests.select().filter_by(run_uid=uid).where(requests.c.path >= path, requests.c.path < path + "0")
    under = (requests.c.path == path) | (requests.c.path >= path + "/")
    return session.rows(near.where(under).order_by(requests.c.path).limit(limit))


def audit_entries(
    session: Session,
    run_ids: Collection[str] | None,
    by: str | None,
    action: str | None,
    since: dt.datetime | None,
    until: dt.datetime | None,
    after: str | None,
    limit: int,
    newest_first: bool,
) -> list[Row]:
    query = audit.select().filter_by(namespace=session.namespace)
    conditions: list[_Condition] = [
        (run_ids is not None, lambda: audit.c.run_id.in_(run_ids or ())),
        (by, lambda: audit.c.actor == by),
        (action, lambda: audit.c.action == action),
        (since, lambda: audit.c.at >= since),
        (until, lambda: audit.c.at < until),
        (after, lambda: audit.c.id < after if newest_first else audit.c.id > after),
    ]
    query = query.where(*(condition() for given, condition in conditions if given))
    return session.rows(query.order_by(audit.c.id.desc() if newest_first else audit.c.id).limit(limit))
