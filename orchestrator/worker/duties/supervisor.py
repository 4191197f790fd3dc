"""The threads of a worker's main process. No node runs there, so a busy node cannot cost the worker its lease."""

import functools
import logging
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from orchestrator.errors import OrchestratorError, UnavailableError
from orchestrator.store import health
from orchestrator.store.connection import NewerFormatError
from orchestrator.store.protocol.commands import Beat
from orchestrator.store.protocol.records import WorkerRecord
from orchestrator.store.upkeep import Upkeep
from orchestrator.worker.code_version import code_version
from orchestrator.worker.duties.archive import keep_archive
from orchestrator.worker.duties.elected import DUTIES, Duty
from orchestrator.worker.duties.pace import Pace
from orchestrator.worker.duties.processes import ProcessWatch
from orchestrator.worker.shared import Shared

logger = logging.getLogger("orchestrator")

_TICK_SECONDS = 0.1
_COMPLAINT_SECONDS = 30


class Consumer(Protocol):
    """Celery's side of the main process."""

    queues: list[str]
    direct: bool
    """Whether the broker is the store's own Redis."""

    def processes(self) -> int: ...
    def has_tasks(self) -> bool: ...
    def serves_its_queues(self) -> bool: ...
    def stopping(self) -> bool: ...
    def sends_events(self) -> bool | None: ...
    def wait_for_tasks(self, seconds: float) -> None: ...
    def exit(self, code: int) -> None: ...
    def publish_outbox(
        self, upkeep: Upkeep, take_beat: Callable[[], Any], stop: threading.Event, pace: Pace
    ) -> None: ...
    def receive_starts(self, stop: threading.Event, pace: Pace) -> None: ...


class Supervisor:
    def __init__(self, shared: Shared, consumer: Consumer) -> None:
        self._shared, self._consumer = shared, consumer
        self._upkeep = Upkeep(shared.store, shared.id, shared.settings)
        self._processes = ProcessWatch(shared)
        self._flows = shared.catalog.announcements()
        self._code = code_version(shared.catalog)
        self._announced = self._warned = self._consuming = self._holding = False
        self._elected = threading.Event()
        self._pace = Pace()
        self._next_beat = 0.0
        self._beat: Beat | None = None
        self._stop = threading.Event()
        self._threads: dict[str, threading.Thread] = {}

    def start(self) -> None:
        self._tell_pool()
        self._spawn("heartbeat", self._keep_up)
        self._spawn(
            "outbox", lambda: self._consumer.publish_outbox(self._upkeep, self._take_beat, self._stop, self._pace)
        )
        self._spawn("inbound", lambda: self._consumer.receive_starts(self._stop, self._pace))
        self._spawn("sweep", self._sweep)
        for duty in DUTIES:
            self._spawn(duty.name, functools.partial(self._while_elected, duty))
        shared = self._shared
        if archiver := shared.archiver:
            self._spawn("archive", lambda: keep_archive(archiver, self._stop, self._pace))
        if shared.settings.webhook_url:
            from orchestrator.worker.duties.webhooks import deliver_hooks

            self._spawn("webhook", lambda: deliver_hooks(shared.store, shared.settings, self._stop, self._pace))

    def consuming(self) -> None:
        self._consuming, self._next_beat = True, 0.0

    def stop(self) -> None:
        """Call once the pool has drained."""
        self._stop.set()
        self._elected.set()  # To wake the threads that wait for it.
        deadline = time.monotonic() + 1.5 + self._pace(0.5)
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
                self._next_beat = time.monotonic() + min(self._shared.settings.lease_seconds / 4, self._pace(1))
                self._heartbeat()
            if self._holding or self._consumer.has_tasks():
                self._holding = self._processes.check()
            self._stop.wait(_TICK_SECONDS)

    def _is_elected(self) -> bool:
        """Waits until it is, or stops."""
        while not self._stop.is_set():
            if self._elected.wait(1):
                break
        return not self._stop.is_set()

    def _sweep(self) -> None:
        while self._is_elected():
            swept = self._upkeep.sweep()
            if not swept["elected"]:
                self._elected.clear()
            self._stop.wait(min((swept.get("wait_ms", 1000) + 1) / 1000, _TICK_SECONDS))

    def _while_elected(self, duty: Duty) -> None:
        while self._is_elected():
            if not duty.act(self._shared.store, self._shared.settings):
                self._stop.wait(duty.seconds)

    def _tell_pool(self) -> None:
        shared, events = self._shared, self._consumer.sends_events()
        shared.stopping.set(self._consumer.stopping())
        if events is not None:
            shared.watched.set(events)
        shared.streaks_allowed.set(self._consumer.serves_its_queues() and not shared.stopping)

    def _heartbeat(self) -> None:
        shared = self._shared
        about: WorkerRecord = {
            "name": shared.name,
            "queues": self._consumer.queues,
            "slots": self._consumer.processes(),
            "flows": sorted(self._flows),
            "ready": self._consuming and not shared.stopping,
            "webhook": bool(shared.settings.webhook_url),
            "archive": bool(shared.archiver),
            "code": self._code,
            "limits": shared.catalog.limits,
        }
        flows = None if self._announced else self._flows
        self._beat = beat = self._upkeep.heartbeat(about, self._consumer.direct, flows, shared.catalog.sensitive)
        self._holding, self._pace.workers = beat["holding"], beat["workers"]
        self._consumer.wait_for_tasks(self._pace(0.25))
        if beat["elected"]:
            self._elected.set()
        if not self._warned:
            self._warned = True
            for warning in health.risks(shared.store, shared.settings):
                logger.warning("%s", warning)
        self._announced = beat["announced"] or not self._flows
