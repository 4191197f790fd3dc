"""What a worker's main process does to Redis: keep its lease, sweep, and send lost messages again."""

import functools
import importlib.metadata
import logging
import time
from collections.abc import Callable, Collection
from typing import Any

from orchestrator.settings import Settings, to_be_shared
from orchestrator.store import census, limits, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.records import WorkerRecord
from orchestrator.values.digest import dumps

logger = logging.getLogger("orchestrator")

_RESUMED_AT_ONCE = 20
_CENSUS_SECONDS = 1  # Workers of the release come and go without a mark on the roster.


@functools.cache
def library_version() -> str:
    return importlib.metadata.version("orchestrator")


def _report(failures: dict[str, str]) -> None:
    for what, problem in failures.items():
        logger.error(
            "Upkeep failed on %s, which is left as it was and tried again in a minute: %s. A record may be damaged; "
            "other runs go on.", what, problem,
        )  # fmt: skip


def announce(store: Store, flows: dict[str, dict[str, Any]], sensitive: Collection[str]) -> int:
    """Gives the edition."""
    # start.lua looks for a problem at the head of the text, to spare itself the parsing.
    told = {
        name: dumps(dict(sorted(flow.items(), key=lambda field: field[0] != "problem"))) for name, flow in flows.items()
    }
    return store.call(commands.Announce(flows=told, sensitive=sorted(sensitive)))[0]["edition"]


class Upkeep:
    def __init__(self, store: Store, worker: str, settings: Settings) -> None:
        self.store, self.worker = store, worker
        self._lease_ms = round(settings.lease_seconds * 1000)
        self._own_retention_ms = self._retention_ms = round(settings.retention_seconds * 1000)
        self._told: WorkerRecord = {"replicas": store.replicas, "settings": to_be_shared(settings)}
        self._counted: tuple[int, int] | None = None
        self._next_census = 0.0
        self._announced_in: int | None = None
        self._resumed_in: int | None = None

    def heartbeat(
        self, about: WorkerRecord, direct: bool, flows: dict[str, dict[str, Any]] | None, sensitive: Collection[str]
    ) -> commands.Beat:
        if flows:
            if about.get("limits"):
                limits.announce(self.store, about["limits"])
            self._announced_in = announce(self.store, flows, sensitive)
        about = about | {"version": library_version(), "retention_ms": self._own_retention_ms} | self._told
        beat = commands.Heartbeat(
            worker=self.worker,
            about=dumps(about),
            queues=about["queues"],
            lease_ms=self._lease_ms,
            direct=direct,
            edition=self._announced_in,
            least_replicas=self.store.replicas,
        )
        return self.store.call(beat)[0]

    def resend_lost(self, beat: commands.Beat, is_empty: Callable[[str], bool]) -> None:
        """A message that is a lease old is lost if its queue is empty, or a later one has been claimed."""
        for queue, claimed in beat["overdue"].items():
            old = beat["now"] - self._lease_ms
            self.resend(queue, old if is_empty(queue) else min(old, claimed))

    def resend(self, queue: str, before: int, rounds: int = 20) -> None:
        for _ in range(rounds):
            resent = self.store.call(commands.Resend(queue=queue, before=before))[0]
            _report(resent["failures"])
            if not resent["more"]:
                return

    def take_outbox(self, wait_seconds: float) -> list[str]:
        with self.store.guard() as redis:
            found = redis.blmpop(
                min(wait_seconds, self.store.longest_block), 1, self.store.keys.outbox, direction="RIGHT", count=100
            )
        return found[1] if found else []

    def outbox_is_empty(self) -> bool:
        with self.store.guard() as redis:
            return not redis.exists(self.store.keys.outbox)

    def sweep(self) -> commands.Swept:
        sweep = commands.Sweep(worker=self.worker, lease_ms=self._lease_ms, retention_ms=self._retention_ms)
        swept = self.store.call(sweep)[0]
        _report(swept["failures"])
        if self._counted != (swept["roster"], swept["alive"]) or time.monotonic() >= self._next_census:
            workers, edition = census.take(self.store, swept["roster"], self._lease_ms)
            self._counted, self._next_census = (swept["roster"], swept["alive"]), time.monotonic() + _CENSUS_SECONDS
            own = self._own_retention_ms
            self._retention_ms = min([own, *(about.get("retention_ms", own) for about in workers)])
            if edition != self._resumed_in:
                self._resume_stuck()
                self._resumed_in = edition
        return swept

    def _resume_stuck(self) -> None:
        for some in queries.run_keys(self.store, "stuck", _RESUMED_AT_ONCE):
            _report(self.store.call(commands.ResumeStuck(runs=some))[0]["failures"])

    def retire(self, queues: Collection[str]) -> None:
        """Also repeats the oldest messages, among which are any that this worker fetched and did not start."""
        now = self.store.call(commands.Retire(worker=self.worker))[0]["now"]
        for queue in queues:
            self.resend(queue, now, rounds=10)
