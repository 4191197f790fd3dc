"""The threads of a worker's main process. No node runs there, so a busy node cannot cost the worker its lease."""

import concurrent.futures
import logging
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from orchestrator.artifacts import Artifacts
from orchestrator.errors import OrchestratorError, UnavailableError
from orchestrator.store.connection import NewerFormatError
from orchestrator.store.protocol.commands import Beat
from orchestrator.store.protocol.records import WorkerRecord
from orchestrator.store.upkeep import Upkeep
from orchestrator.worker.duties.dead_slots import SlotWatch
from orchestrator.worker.shared import Shared

logger = logging.getLogger("orchestrator")

_SWEEP_SECONDS = 0.1
_COMPLAINT_SECONDS = 30


class Consumer(Protocol):
    """Celery's side of the main process."""

    queues: list[str]
    direct: bool
    """Whether the broker is the store's own Redis."""

    def processes(self) -> int: ...
    def stopping(self) -> bool: ...
    def sends_events(self) -> bool | None: ...
    def exit(self, code: int) -> None: ...
    def publish_outbox(self, upkeep: Upkeep, take_beat: Callable[[], Any], stop: threading.Event) -> None: ...
    def receive_starts(self, stop: threading.Event) -> None: ...


class Supervisor:
    def __init__(self, shared: Shared, consumer: Consumer) -> None:
        self._shared, self._consumer = shared, consumer
        self._upkeep = Upkeep(shared.store, shared.id, shared.settings)
        self._slots = SlotWatch(self._upkeep, shared.busy)
        self._flows = shared.catalog.announcements()
        self._announced = self._consuming = False
        self._next_beat = 0.0
        self._beat: Beat | None = None
        self._stop = threading.Event()
        self._threads: dict[str, threading.Thread] = {}
        self._artifact_thread = concurrent.futures.ThreadPoolExecutor(1)

    def start(self) -> None:
        self._tell_pool()
        self._spawn("upkeep", self._keep_up)
        self._spawn("outbox", lambda: self._consumer.publish_outbox(self._upkeep, self._take_beat, self._stop))
        self._spawn("inbound", lambda: self._consumer.receive_starts(self._stop))
        shared = self._shared
        if shared.settings.webhook_url:
            from orchestrator.worker.duties.webhooks import deliver_hooks

            self._spawn("webhook", lambda: deliver_hooks(shared.store, shared.settings, self._stop))

    def consuming(self) -> None:
        self._consuming, self._next_beat = True, 0.0

    def stop(self) -> None:
        """Call once the pool has drained."""
        self._stop.set()
        deadline = time.monotonic() + 2
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))
        try:
            self._upkeep.retire(self._consumer.queues)
        except OrchestratorError as error:
            logger.warning("%s Other workers take over when this one's lease ends.", error)

    def _spawn(self, name: str, duty: Callable[[], None]) -> None:
        def persist() -> None:
            complained = -float("inf")
            while not self._stop.is_set():
                try:
                    return duty()
                except NewerFormatError as error:
                    logger.critical("%s", error)
                    self._consumer.exit(1)
                    return None
                except Exception as error:
                    if time.monotonic() - complained > _COMPLAINT_SECONDS:
                        complained = time.monotonic()
                        cause = error if isinstance(error, UnavailableError) else f"The {name} failed: {error!r}."
                        logger.warning("%s Trying again.", cause)
                    self._stop.wait(0.2)

        self._threads[name] = threading.Thread(target=persist, name=f"orchestrator-{name}", daemon=True)
        self._threads[name].start()

    def _take_beat(self) -> Beat | None:
        beat, self._beat = self._beat, None
        return beat

    def _keep_up(self) -> None:
        self._next_beat = 0.0
        while not self._stop.is_set():
            self._tell_pool()
            if time.monotonic() >= self._next_beat or not self._announced:
                self._next_beat = time.monotonic() + min(self._shared.settings.lease_seconds / 4, 1)
                self._heartbeat()
            swept = self._upkeep.sweep()
            self._slots.check(swept["held"])
            for scope in swept["dropped"]:
                self._artifact_thread.submit(self._drop_artifacts, scope)
            self._stop.wait(min((swept.get("wait_ms", 1000) + 1) / 1000, _SWEEP_SECONDS))

    def _tell_pool(self) -> None:
        shared, events = self._shared, self._consumer.sends_events()
        shared.stopping.set(self._consumer.stopping())
        shared.watched.set(bool(events))
        shared.streaks_allowed.set(self._consumer.direct and events is False and not shared.stopping)

    def _heartbeat(self) -> None:
        shared = self._shared
        about: WorkerRecord = {
            "name": shared.name,
            "queues": self._consumer.queues,
            "slots": self._consumer.processes(),
            "flows": sorted(self._flows),
            "ready": self._consuming and not shared.stopping,
            "webhook": bool(shared.settings.webhook_url),
        }
        flows = None if self._announced else self._flows
        self._beat = beat = self._upkeep.heartbeat(about, self._consumer.direct, flows, shared.catalog.sensitive)
        if flows is not None:
            for warning in self._upkeep.durability_warnings():
                logger.warning("%s", warning)
        self._announced = beat["announced"] or not self._flows

    def _drop_artifacts(self, scope: str) -> None:
        try:
            Artifacts(self._shared.settings).drop(scope)
        except Exception as error:
            logger.warning("The artifacts of an expired run were left behind: %r", error)
