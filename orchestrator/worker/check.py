"""Find the open runs that the code on disk would make stuck, changing nothing."""

import dataclasses
from collections.abc import Iterator

from orchestrator.authoring.catalog import Catalog
from orchestrator.errors import MissingCodeError
from orchestrator.replay.journal import Journal
from orchestrator.replay.replay import Diverged, Raised
from orchestrator.settings import Settings
from orchestrator.store import queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import keys
from orchestrator.store.protocol.statuses import ENDED
from orchestrator.store.work import Reader
from orchestrator.worker.leased import dry_run
from orchestrator.worker.verdict import divergence, missing_code


@dataclasses.dataclass(frozen=True)
class Finding:
    run_id: str
    flow: str
    problem: str | None
    """None if the run would go on."""


def check_open_runs(store: Store, catalog: Catalog, settings: Settings) -> Iterator[Finding]:
    seen = set()
    for status in ("running", "waiting", "stuck"):
        for key, run in queries.all_runs(store, status):
            if key not in seen:
                seen.add(key)
                yield Finding(run["id"], run["flow"], _first_problem(Reader(store), catalog, settings, key))


def _first_problem(reader: Reader, catalog: Catalog, settings: Settings, key: str) -> str | None:
    ahead = [keys.UNDO_ROOT, keys.ROOT]
    while ahead:
        if not (lease := reader.read(key, ahead.pop())):
            continue
        record = lease.execution
        try:
            catalog.resolve(lease.spec)
            lease.entries = reader.complete(lease, 0)
            journal = Journal().extend(lease.entries)
            if journal.generation and journal.calls:
                instance, outcome = dry_run(
                    catalog, settings, reader, lease, journal.generation.number != record["generation"]
                )
                if isinstance(outcome, Diverged):
                    return divergence(instance, outcome, reader).turn["summary"]
                if isinstance(outcome, Raised) and isinstance(outcome.error, MissingCodeError):
                    raise outcome.error
        except MissingCodeError as error:
            return missing_code(lease, error).turn["summary"]
        for offset in range(0, record.get("children", 0) if record.get("open") else 0, 500):
            children = queries.children(reader.store, key, lease.id, offset, 500)
            ahead += [id for id, child in children if child["status"] not in ENDED and "delay" not in child]
    return None
