"""The threads of a worker's main process. No node runs there, so a busy node cannot cost the worker its lease."""

import concurrent.futures
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from celery import Celery
from celery.worker import state as worker_state

from orchestrator.artifacts import Artifacts
from orchestrator.errors import OrchestratorError, UnavailableError
from orchestrator.runtime.courier import carry
from orchestrator.runtime.inbound import receive_starts
from orchestrator.runtime.site import Site
from orchestrator.runtime.slots import SlotWatch
from orchestrator.runtime.transport import broker_url
from orchestrator.store import keys
from orchestrator.store.connection import NewerFormatError
from orchestrator.store.upkeep import Upkeep

logger = logging.getLogger("orchestrator")

_SWEEP_SECONDS = 0.1
_COMPLAINT_SECONDS = 30


class Supervisor:
    def __init__(self, app: Celery, site: Site, consumer: Any) -> None:
        self._app, self._site, self._consumer = app, site, consumer
        self._upkeep = Upkeep(site.store, site.id, site.settings)
        self._slots = SlotWatch(self._upkeep, site.busy)
        self._queues = sorted(set(app.amqp.queues.consume_from) - {keys.INBOUND_QUEUE})
        same_url = app.conf.broker_url == broker_url(site.redis_url)
        self._direct = same_url and not app.conf.broker_transport_options.get("global_keyprefix")
        self._flows = site.catalog.announcements()
        self._announced = self._consuming = False
        self._next_beat = 0.0
        self._beat: dict[str, Any] | None = None
        self._stop = threading.Event()
        self._threads: dict[str, threading.Thread] = {}
        self._janitor = concurrent.futures.ThreadPoolExecutor(1)

    def start(self) -> None:
        self._tell_pool()
        self._spawn("upkeep", self._keep_up)
        self._spawn("courier", lambda: carry(self._app, self._upkeep, self._take_beat, self._stop))
        site = self._site
        self._spawn("inbound", lambda: receive_starts(self._app, site.store, site.settings, site.id, self._stop))
        if site.settings.webhook_url:
            from orchestrator.runtime.webhooks import deliver_hooks

            self._spawn("webhook", lambda: deliver_hooks(site.store, site.settings, self._stop))

    def consuming(self) -> None:
        self._consuming, self._next_beat = True, 0.0

    def stop(self) -> None:
        """Call once the pool has drained."""
        self._stop.set()
        deadline = time.monotonic() + 2
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))
        try:
            self._upkeep.retire(self._queues)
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
                    worker_state.should_stop = 1  # The exit code.
                    return None
                except Exception as error:
                    if time.monotonic() - complained > _COMPLAINT_SECONDS:
                        complained = time.monotonic()
                        cause = error if isinstance(error, UnavailableError) else f"The {name} failed: {error!r}."
                        logger.warning("%s Trying again.", cause)
                    self._stop.wait(0.2)

        self._threads[name] = threading.Thread(target=persist, name=f"orchestrator-{name}", daemon=True)
        self._threads[name].start()

    def _take_beat(self) -> dict[str, Any] | None:
        beat, self._beat = self._beat, None
        return beat

    def _keep_up(self) -> None:
        self._next_beat = 0.0
        while not self._stop.is_set():
            self._tell_pool()
            if time.monotonic() >= self._next_beat or not self._announced:
                self._next_beat = time.monotonic() + min(self._site.settings.lease_seconds / 4, 1)
                self._heartbeat()
            swept = self._upkeep.sweep()
            self._slots.check(swept.held)
            for scope in swept.dropped_scopes:
                self._janitor.submit(self._drop_artifacts, scope)
            self._stop.wait(_SWEEP_SECONDS if swept.wait is None else min(swept.wait + 0.001, _SWEEP_SECONDS))

    def _tell_pool(self) -> None:
        """Flower switches task events on when it starts, so the setting alone does not say."""
        site, events = self._site, getattr(self._consumer, "event_dispatcher", None)
        site.stopping.set(worker_state.should_stop is not None)
        if events:
            site.watched.set(events.enabled and (not events.groups or "task" in events.groups))
        site.streaks.allowed.set(self._direct and bool(events) and not site.watched and not site.stopping)

    def _heartbeat(self) -> None:
        site = self._site
        about = {
            "name": site.name,
            "queues": self._queues,
            "slots": self._consumer.controller.concurrency,
            "flows": sorted(self._flows),
            "ready": self._consuming and not site.stopping,
            "webhook": bool(site.settings.webhook_url),
        }
        flows = None if self._announced else self._flows
        self._beat = beat = self._upkeep.heartbeat(about, self._direct, flows, site.catalog.sensitive)
        if flows is not None:
            for warning in self._upkeep.durability_warnings():
                logger.warning("%s", warning)
        self._announced = beat["announced"] or not self._flows

    def _drop_artifacts(self, scope: str) -> None:
        try:
            Artifacts(self._site.settings).drop(scope)
        except Exception as error:
            logger.warning("The artifacts of an expired run were left behind: %r", error)
