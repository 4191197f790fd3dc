"""What a worker's main process does to Redis: keep its lease, sweep, and send lost messages again."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any

from orchestrator.settings import Settings
from orchestrator.store import keys
from orchestrator.store.connection import Store
from orchestrator.values.digest import dumps


@dataclasses.dataclass(frozen=True)
class Sweep:
    wait: float | None
    """Seconds until more is due, if anything is."""
    held: dict[str, str]
    """What each of this worker's slots holds, in a form that changes with every write."""
    dropped_scopes: list[str]


def announce(store: Store, flows: dict[str, dict[str, Any]], sensitive: Collection[str]) -> None:
    """Tell clients, which have no code, what flows there are and which fields to mask."""
    # start.lua looks for a problem at the head of the text, to spare itself the parsing.
    told = {
        name: dumps(dict(sorted(flow.items(), key=lambda field: field[0] != "problem"))) for name, flow in flows.items()
    }
    store.script("announce", {"flows": told, "sensitive": sorted(sensitive)})


class Upkeep:
    def __init__(self, store: Store, worker: str, settings: Settings) -> None:
        self.store, self.worker = store, worker
        self._lease_ms = round(settings.lease_seconds * 1000)
        self._retention_ms = round(settings.retention_seconds * 1000)

    def heartbeat(
        self, about: dict[str, Any], direct: bool, flows: dict[str, dict[str, Any]] | None, sensitive: Collection[str]
    ) -> dict[str, Any]:
        if flows:
            announce(self.store, flows, sensitive)
        arguments = {
            "worker": self.worker, "about": dumps(about), "queues": about["queues"], "lease_ms": self._lease_ms,
            "direct": direct,
        }  # fmt: skip
        return self.store.script("heartbeat", arguments)[0]  # type: ignore[no-any-return]

    def resend_lost(self, beat: dict[str, Any], is_empty: Callable[[str], bool]) -> None:
        """A message that is a lease old is lost if its queue is empty, or a later one has been claimed."""
        for queue, claimed in beat["overdue"].items():
            old = beat["now"] - self._lease_ms
            self.resend(queue, old if is_empty(queue) else min(old, claimed))

    def resend(self, queue: str, before: int, rounds: int = 10) -> None:
        for _ in range(rounds):
            if not self.store.script("resend", {"queue": queue, "before": before})[0]["more"]:
                return

    def take_outbox(self, wait_seconds: float) -> list[str]:
        with self.store.guard() as redis:
            found = redis.blmpop(wait_seconds, 1, keys.OUTBOX, direction="RIGHT", count=100)
        return found[1] if found else []

    def outbox_is_empty(self) -> bool:
        with self.store.guard() as redis:
            return not redis.exists(keys.OUTBOX)

    def durability_warnings(self) -> list[str]:
        """From INFO, since hosted servers forbid CONFIG."""
        with self.store.guard() as redis:
            info = redis.info()
        warnings = []
        if info.get("maxmemory") and info.get("maxmemory_policy", "").startswith("allkeys"):
            warnings.append("Redis evicts keys when it is full, which can lose runs. Set maxmemory-policy noeviction.")
        if not info.get("aof_enabled"):
            warnings.append("Redis keeps no append-only file, so a restart can lose runs. Set appendonly yes.")
        return warnings

    def sweep(self) -> Sweep:
        arguments = {"worker": self.worker, "lease_ms": self._lease_ms, "retention_ms": self._retention_ms}
        found = self.store.script("sweep", arguments)[0]
        wait = found["wait_ms"] / 1000 if "wait_ms" in found else None
        held = list(found["held"])
        return Sweep(wait, dict(zip(held[::2], held[1::2], strict=True)), list(found["dropped"]))

    def slot_died(self, slot: str) -> None:
        self.store.script("release", {"worker": self.worker, "slot": slot, "lost": True, "seen_dying": True})

    def slot_is_idle(self, slot: str, holding: str) -> None:
        self.store.script("release", {"worker": self.worker, "slot": slot, "holding": holding})

    def retire(self, queues: Collection[str]) -> None:
        """Also repeats the oldest messages, among which are any that this worker fetched and did not start."""
        now = self.store.script("retire", {"worker": self.worker})[0]["now"]
        for queue in queues:
            self.resend(queue, now, rounds=5)
