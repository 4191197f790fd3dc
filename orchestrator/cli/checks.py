"""What `orchestrator doctor` checks. A new check is one more line in `CHECKS`."""

from collections.abc import Iterator

from orchestrator.errors import OrchestratorError
from orchestrator.settings import Settings
from orchestrator.store import health
from orchestrator.store.connection import Store
from orchestrator.store.health import Check, Finding

CHECKS: dict[str, Check] = {
    "permissions": health.access,
    "persistence": health.persistence,
    "eviction": health.eviction,
    "replicas": health.replicas,
    "workers": health.workers,
    "queues": health.queues,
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
