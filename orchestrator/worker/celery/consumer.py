"""Celery's side of a worker's main process, as the supervisor sees it."""

import threading
from collections.abc import Callable
from typing import Any

from celery import Celery
from celery.worker import state

from orchestrator.store.protocol import keys
from orchestrator.store.upkeep import Upkeep
from orchestrator.worker.celery.broker import is_the_store
from orchestrator.worker.celery.inbound import receive_starts
from orchestrator.worker.celery.outbox import publish_outbox
from orchestrator.worker.duties.pace import Pace
from orchestrator.worker.shared import Shared


def move_to_namespace(app: Celery, shared: Shared) -> list[str]:
    """Have Celery consume the chosen queues under the broker's names. Gives the names that records use."""
    queues, names = app.amqp.queues, shared.store.keys
    chosen = {name.removeprefix(names.broker) for name in queues.consume_from} - {keys.INBOUND_QUEUE}
    if names.broker:
        # A host app's own tasks keep their queues. Ours, under their plain names, are another deployment's.
        hosted = app.conf.task_default_queue != names.broker_queue(keys.DEFAULT_QUEUE)
        declared = {app.conf.task_default_queue, *(getattr(q, "name", q) for q in app.conf.task_queues or ())}
        ours = {keys.DEFAULT_QUEUE, *shared.catalog.queues} - declared if hosted else chosen
        for name in map(names.broker_queue, chosen):
            queues.select_add(queues.get(name) or queues.new_missing(name))
        queues.deselect([*ours, names.broker_queue(keys.INBOUND_QUEUE)])
    return sorted(chosen)


class Consumer:
    def __init__(self, app: Celery, shared: Shared, consumer: Any) -> None:
        self._app, self._shared, self._consumer = app, shared, consumer
        self.queues = shared.queues
        self.direct = is_the_store(app, shared)

    def processes(self) -> int:
        return int(self._consumer.controller.concurrency)

    def has_tasks(self) -> bool:
        return bool(state.reserved_requests or state.active_requests)

    def serves_its_queues(self) -> bool:
        """False once an operator has taken one away, as from Flower."""
        return all(self._shared.store.keys.broker_queue(q) in self._app.amqp.queues.consume_from for q in self.queues)

    def stopping(self) -> bool:
        return state.should_stop is not None

    def sends_events(self) -> bool | None:
        """Flower switches them on when it starts, so the setting alone does not say. None until it is known."""
        events = getattr(self._consumer, "event_dispatcher", None)
        return events and bool(events.enabled and (not events.groups or "task" in events.groups))

    def wait_for_tasks(self, seconds: float) -> None:
        """How long one call to a Redis broker waits. A task ends the wait at once, so only idle calls are saved."""
        channel: Any = getattr(getattr(self._consumer, "task_consumer", None), "channel", None)
        if seconds > 1 and hasattr(channel, "brpop_timeout"):
            channel.brpop_timeout = round(seconds)

    def exit(self, code: int) -> None:
        state.should_stop = code

    def publish_outbox(self, upkeep: Upkeep, take_beat: Callable[[], Any], stop: threading.Event, pace: Pace) -> None:
        publish_outbox(self._app, upkeep, take_beat, stop, pace)

    def receive_starts(self, stop: threading.Event, pace: Pace) -> None:
        receive_starts(self._app, self._shared.store, self._shared.settings, self._shared.id, stop, pace)
