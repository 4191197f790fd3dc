"""What `orchestrator doctor` checks. A new check is one more line in `CHECKS`."""

import contextlib
from collections.abc import Iterator

from orchestrator.errors import OrchestratorError
from orchestrator.settings import Settings
from orchestrator.store import archiving, health
from orchestrator.store.connection import Store
from orchestrator.store.health import Check, Finding

_ARCHIVE_LAG_SECONDS = 60


def archive(store: Store, settings: Settings) -> Iterator[Finding]:
    backlog = archiving.backlog(store)
    if backlog is None:
        if settings.archive_url and settings.redis_url:
            remedy = "Give every worker ORCHESTRATOR_ARCHIVE_URL."
            yield Finding("warning", "An archive is set here, but no worker has begun to copy to it.", remedy)
        else:
            yield Finding("ok", "None is in use, so ended runs go when the retention has passed.")
        return
    behind = f"The archive is {backlog.seconds:,.0f} s behind, by {backlog}. Until it has them, they stay in Redis."
    text = behind if backlog.owes else "The archive has everything so far."
    if backlog.cause and (backlog.served or backlog.owes):
        yield Finding("problem" if backlog.served else "warning", text, backlog.cause)
    elif backlog.seconds > _ARCHIVE_LAG_SECONDS:
        yield Finding("warning", text, "If that does not shrink, the workers' logs name what they cannot copy.")
    else:
        yield Finding("ok", text)
    if settings.archive_url and "id" in archiving.state(store)[1] and not backlog.problem:
        from orchestrator.client.records import Records

        with contextlib.closing(Records(store, settings, masked=True)) as records, records.reading():
            pass  # It raises if the archive is out of reach from here, or is another one.


CHECKS: dict[str, Check] = {
    "permissions": health.access,
    "persistence": health.persistence,
    "eviction": health.eviction,
    "replicas": health.replicas,
    "workers": health.workers,
    "queues": health.queues,
    "archive": archive,
}


def run_checks(store: Store, settings: Settings) -> Iterator[tuple[str, Finding]]:
    """One that fails is a problem in itself, and keeps no other from running."""
    try:
        yield "connection", health.connection(store)
    except OrchestratorError as error:
        yield "connection", Finding("problem", str(error))
        return
    for name, check in CHECKS.items():
        try:
            for finding in check(store, settings):
                yield name, finding
        except OrchestratorError as error:
            yield name, Finding("problem", str(error))
