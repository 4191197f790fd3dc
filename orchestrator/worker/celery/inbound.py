"""Take start messages from the broker.

Redis has no record of such a message yet, so it stays on the broker until its run or its parked entry is stored.
Celery's own consumer never sees one: its fetch from Redis is not atomic, and a malformed message can stop it.
"""

import base64
import collections
import contextlib
import json
import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any

import kombu
import redis
from celery import Celery
from kombu.transport import redis as redis_transport
from kombu.utils.encoding import ensure_bytes

from orchestrator.errors import UnavailableError
from orchestrator.settings import Settings
from orchestrator.store.connection import Store
from orchestrator.store.protocol import keys
from orchestrator.worker.celery.start_message import start_or_park
from orchestrator.worker.duties.pace import Pace

logger = logging.getLogger("orchestrator")

_POLL_SECONDS = 0.5
_COMPLAINT_SECONDS = 30
_HEARTBEAT_SECONDS = 10


def receive_starts(
    app: Celery, store: Store, settings: Settings, worker_id: str, stop: threading.Event, pace: Pace
) -> None:
    """Until `stop` is set. Raises when the broker or Redis is away; the caller then calls again."""
    # Before this worker has announced its flows, a start of a new one would be parked, and of a misspelt one accepted.
    while not _has_announced(store, worker_id):
        if stop.wait(0.05):
            return
    record = _Recorder(store, settings)
    with app.connection_for_read(heartbeat=max(round(settings.lease_seconds), _HEARTBEAT_SECONDS)) as connection:
        connection.ensure_connection(max_retries=0)
        if isinstance(connection.default_channel, redis_transport.Channel):
            _Lists(connection.default_channel, store.keys, record, stop).receive(settings.lease_seconds / 2, pace)
        else:
            _consume(app, connection, store.keys.broker_queue(keys.INBOUND_QUEUE), record, stop)


def _has_announced(store: Store, worker_id: str) -> bool:
    with store.guard() as client:
        return bool(client.hexists(store.keys.workers, worker_id))


class _Recorder:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._complained = -float("inf")

    def __call__(self, message: bytes) -> bool:
        """False while Redis is away or full."""
        try:
            refused = start_or_park(self._store, self._settings, message)
        except UnavailableError as error:
            self.complain(str(error))
            return False
        if refused:
            logger.warning("Parked the message %s: %s See `orchestrator parked`.", refused.id, refused.reason)
        return True

    def complain(self, cause: str) -> None:
        if time.monotonic() - self._complained > _COMPLAINT_SECONDS:
            self._complained = time.monotonic()
            logger.warning("%s Start messages wait on the broker.", cause)


class _Lists:
    """A Redis broker. A message moves atomically to one list that all workers share, and leaves it once recorded.

    Recording is safe to repeat, so nobody needs to know who took a message or whether that worker lives: any worker
    records what it has seen lying there twice.
    """

    def __init__(self, channel: Any, names: keys.Keys, record: _Recorder, stop: threading.Event) -> None:
        self._record, self._stop = record, stop
        # kombu's own client would put its prefix on the keys of only some commands.
        self._redis: Any = redis.Redis(connection_pool=channel.pool)
        self._queue = channel.global_keyprefix + names.broker_queue(keys.INBOUND_QUEUE)
        self._taken = channel.global_keyprefix + names.broker_queue(keys.INBOUND_TAKEN)
        # A sender that sets a priority pushes to a list of its own, whatever steps this app has.
        self._side_queues = [f"{self._queue}{channel.sep}{priority}" for priority in range(1, 10)]

    def receive(self, patience: float, pace: Pace) -> None:
        lying: set[bytes] = set()
        next_recovery = next_glance = 0.0
        longest = (self._redis.get_connection_kwargs().get("socket_timeout") or math.inf) / 2
        while not self._stop.is_set():
            poll = min(pace(_POLL_SECONDS), longest)
            if time.monotonic() >= next_recovery:
                lying = self._recover(lying)
                next_recovery = time.monotonic() + patience
            try:
                if time.monotonic() >= next_glance and not self._take_prioritised():
                    next_glance = time.monotonic() + poll
                wait = poll if time.monotonic() < next_glance else 0.001
                self._settle(self._redis.blmove(self._queue, self._taken, wait, "RIGHT", "LEFT"))
            except redis.exceptions.OutOfMemoryError:
                self._record.complain("The broker's Redis is full. Raise its maxmemory.")
                self._stop.wait(_POLL_SECONDS)

    def _recover(self, seen_before: set[bytes]) -> set[bytes]:
        lying = self._redis.lrange(self._taken, -100, -1)
        for message in reversed(lying):
            if message in seen_before:
                self._settle(message)
        return set(lying)

    def _take_prioritised(self) -> bool:
        """Whether there may be more."""
        if not self._redis.exists(*self._side_queues):
            return False
        for queue in self._side_queues:
            self._settle(self._redis.lmove(queue, self._taken, "RIGHT", "LEFT"))
        return True

    def _settle(self, message: bytes | None) -> None:
        if message is None:
            return
        while not self._record(message):
            if self._stop.wait(_POLL_SECONDS):
                return
        self._redis.lrem(self._taken, 1, message)


def _consume(app: Celery, connection: Any, queue: str, record: Callable[[bytes], bool], stop: threading.Event) -> None:
    """Any other broker. It delivers again what a worker did not acknowledge."""
    held: collections.deque[Any] = collections.deque()
    consumer = kombu.Consumer(
        connection.default_channel,
        [_declared_queue(app, connection, queue)],
        auto_declare=False,
        prefetch_count=1,
        on_message=held.append,
        on_decode_error=lambda message, _: held.append(message),
    )
    with consumer:
        while not stop.is_set():
            # A message is held, not handed back, while Redis is away: a broker may drop one that returns too often.
            while held and record(_envelope(held[0])):
                held.popleft().ack()
            with contextlib.suppress(TimeoutError):
                connection.drain_events(timeout=_POLL_SECONDS)
            connection.heartbeat_check()


def _declared_queue(app: Celery, connection: Any, name: str) -> Any:
    """A sender may have made it with other arguments, and declaring it differently is an error."""
    queue = app.amqp.queues.new_missing(name)
    try:
        with connection.channel() as channel:
            queue(channel).queue_declare(passive=True)
    except connection.channel_errors:
        queue(connection.default_channel).declare()
    return queue


def _envelope(message: Any) -> bytes:
    """The form that the message would have on Redis, so that one reader serves every broker."""
    headers = {name: value for name, value in message.headers.items() if not name.startswith("x-")}
    if not message.errors:
        headers.pop("compression", None)  # kombu has undone it.
    envelope = {
        "body": base64.b64encode(ensure_bytes(message.body or b"")).decode(),
        "content-type": message.content_type,
        "headers": headers,
        "properties": {"body_encoding": "base64"},
    }
    return json.dumps(envelope, default=str).encode()
