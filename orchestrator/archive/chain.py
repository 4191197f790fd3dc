"""The audit log's hash chain.

An entry's hash covers the hash before it, what is never erased, and a salted hash of the rest. An erasure takes the
rest and its salt away, so the chain holds and the hash gives nothing to guess from.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.archive.database import Session
from orchestrator.archive.tables import audit, storable
from orchestrator.errors import WorkflowDataError

Row = dict[str, Any]
_CHAINED = ("namespace", "position", "id", "action", "run_id", "flow", "actor", "facts", "detail_hash")
_PAGE = 2000


class Link(NamedTuple):
    position: int
    hash: str

    def __str__(self) -> str:
        return f"{self.position}:{self.hash}"

    @classmethod
    def parse(cls, text: str) -> "Link":
        if not (found := re.fullmatch(r"([0-9]{1,15}):([0-9a-f]{64}|)", text.strip())):
            raise WorkflowDataError(f"A link is a position and a hash, as a check prints it, not {text!r:.90}.")
        return cls(int(found[1]), found[2])


def _sha256(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _hash(before: str, row: Row) -> str:
    return _sha256(before, row["at"].isoformat(timespec="microseconds"), *(row[name] for name in _CHAINED))


def append(session: Session, entries: list[Row]) -> list[Row]:
    """Those that are not here yet, which it gives."""
    ids = sa.select(audit.c.id).filter_by(namespace=session.namespace).where(audit.c.id.in_(e["id"] for e in entries))
    here = set(session.sql.scalars(ids)) if entries else set()
    position, last, rows = session.progress["audit_position"], session.progress["audit_hash"], []
    for entry in entries:
        if entry["id"] in here:
            continue
        position += 1
        row = {name: storable(value) if isinstance(value, str) else value for name, value in entry.items()}
        salt = row["detail"] and secrets.token_hex(16)
        row |= {"namespace": session.namespace, "position": position, "salt": salt}
        row["detail_hash"] = salt and _sha256(salt, row["detail"])
        row["hash"] = last = _hash(last, row)
        rows.append(row)
    if rows:
        session.sql.execute(audit.insert(), rows)
        latest = max(session.progress["audit_id"], *(row["id"] for row in rows))
        session.advance(audit_position=position, audit_hash=last, audit_id=latest)
    return rows


def holds(session: Session, link: Link) -> bool:
    found = sa.select(audit.c.hash).filter_by(namespace=session.namespace, position=link.position)
    return not link.position or session.sql.scalar(found) == link.hash


def _all_rows(session: Session) -> Iterator[Row]:
    """A value that cannot be read is given as its text, which no hash will match."""
    raw = [sa.cast(column, sa.Text).label(column.name) for column in (audit.c.facts, audit.c.detail)]
    others = [column for column in audit.c if column.name not in ("facts", "detail")]
    query = sa.select(*others, *raw).filter_by(namespace=session.namespace).order_by(audit.c.position).limit(_PAGE)
    rows = session.rows(query)
    while rows:
        for row in rows:
            yield row | {name: _parsed(row[name]) for name in ("facts", "detail")}
        rows = session.rows(query.where(audit.c.position > rows[-1]["position"]))


def _parsed(text: str | None) -> Any:
    try:
        return text and json.loads(text)
    except ValueError:
        return text


def problems(session: Session, known: Iterable[Link]) -> Iterator[str]:
    """`known` are links that were seen earlier. Only they show a chain that was cut short or written anew."""
    last, emptied, received = Link(0, ""), dict[str, list[str]](), dict[str, list[str]]()
    for row in _all_rows(session):
        name = f"Entry {row['position']} ({row['action']}{' of ' + row['run_id'] if row['run_id'] else ''})"
        if row["position"] > last.position + 1:
            yield _missing(last.position + 1, row["position"] - 1)
        elif row["hash"] != _hash(last.hash, row):
            yield f"{name} has been changed, or the one before it."
        if row["detail"] is None and row["detail_hash"]:
            emptied.setdefault(f"run {row['run_id']}" if row["run_id"] else row["id"], []).append(name)
        elif row["detail"] is not None and row["detail_hash"] != _sha256(row["salt"], row["detail"]):
            yield f"{name} has had its detail changed."
        if row["action"] == "receive" and isinstance(row["facts"], dict):
            received.setdefault(row["run_id"], []).append(str(row["facts"].get("signal_entry")))
        if row["action"] == "erase":
            for excused in (f"run {row['run_id']}", *received.pop(row["run_id"], ())):
                emptied.pop(excused, None)
        last = Link(row["position"], row["hash"])
    for names in emptied.values():
        yield from (f"{name} has lost its detail, and no erasure is on record." for name in names)
    links = {Link(session.progress["audit_position"], session.progress["audit_hash"]), *known}
    if (end := max(link.position for link in links)) > last.position:
        yield _missing(last.position + 1, end)
    for link in sorted(links):
        if link.position <= last.position and not holds(session, link):
            yield f"Entry {link.position} no longer has the hash {link.hash}, so the log up to there is not as it was."


def _missing(first: int, last: int) -> str:
    return f"Entry {first} is missing." if first == last else f"The entries {first} to {last} are missing."
