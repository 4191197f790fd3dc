"""Carry messages to a broker that the scripts cannot push to, and send lost ones again."""

import json
import threading
from collections.abc import Callable

from celery import Celery

from orchestrator.store.protocol.commands import Beat
from orchestrator.store.upkeep import Upkeep
from orchestrator.worker.duties.pace import Pace


def publish_outbox(
    app: Celery, upkeep: Upkeep, take_beat: Callable[[], Beat | None], stop: threading.Event, pace: Pace
) -> None:
    """A message that is taken here and never published counts as lost, like any other."""
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        producer = app.amqp.Producer(connection.default_channel, auto_declare=False)

        def is_empty(queue: str) -> bool:
            declared = app.amqp.queues[upkeep.store.keys.broker_queue(queue)](producer.channel).queue_declare()
            return not declared.message_count and upkeep.outbox_is_empty()

        while not stop.is_set():
            for text in upkeep.take_outbox(pace(0.5)):
                message = json.loads(text)
                queue = message["properties"]["delivery_info"]["routing_key"]
                producer.publish(
                    message["body"],
                    exchange="",
                    routing_key=queue,
                    headers=message["headers"],
                    content_type=message["content-type"],
                    content_encoding="utf-8",
                    correlation_id=message["headers"]["id"],
                    declare=[app.amqp.queues[queue]],
                )
            if beat := take_beat():
                upkeep.resend_lost(beat, is_empty)
