"""Celery's side of a worker's main process, as the supervisor sees it."""

import threading
from collections.abc import Callable
from typing import Any

from celery import Celery
from celery.worker import state

from orchestrator.store.protocol import keys
from orchestrator.store.upkeep import Upkeep
from orchestrator.worker.celery.inbound import receive_starts
from orchestrator.worker.celery.outbox import publish_outbox
from orchestrator.worker.celery.transport import broker_url
from orchestrator.worker.shared import Shared


class Consumer:
    def __init__(self, app: Celery, shared: Shared, consumer: Any) -> None:
        self._app, self._shared, self._consumer = app, shared, consumer
        self.queues = sorted(set(app.amqp.queues.consume_from) - {keys.INBOUND_QUEUE})
        same_url = app.conf.broker_url == broker_url(shared.redis_url)
        self.direct = same_url and not app.conf.broker_transport_options.get("global_keyprefix")

    def processes(self) -> int:
        return int(self._consumer.controller.concurrency)

    def stopping(self) -> bool:
        return state.should_stop is not None

    def sends_events(self) -> bool | None:
        """Flower switches them on when it starts, so the setting alone does not say. None until it is known."""
        events = getattr(self._consumer, "event_dispatcher", None)
        return events and bool(events.enabled and (not events.groups or "task" in events.groups))

    def exit(self, code: int) -> None:
        state.should_stop = code

    def publish_outbox(self, upkeep: Upkeep, take_beat: Callable[[], Any], stop: threading.Event) -> None:
        publish_outbox(self._app, upkeep, take_beat, stop)

    def receive_starts(self, stop: threading.Event) -> None:
        receive_starts(self._app, self._shared.store, self._shared.settings, self._shared.id, stop)
