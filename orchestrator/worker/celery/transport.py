"""kombu's Redis transport, for a worker whose messages are only hints."""

import base64
import json
import logging
from collections.abc import Mapping
from queue import Empty
from typing import Any

import redis
from kombu.transport import redis as stock
from kombu.transport import virtual

logger = logging.getLogger("orchestrator")

OPTIONS = {
    # The store sends lost messages again. kombu's own tracking would be half of the main process's time.
    "ack_emulation": False,
    "priority_steps": [0],
    "socket_timeout": 10,
    "socket_connect_timeout": 3,
    "socket_keepalive": True,
    "health_check_interval": 10,
}
_OF_TCP = ("host", "port", "socket_keepalive", "socket_keepalive_options")


class _QoS(virtual.QoS):  # type: ignore[misc]
    def restore_unacked(self) -> list[Any]:
        """What cannot be handed back is sent again by the store. kombu would log an emergency, and dump a file."""
        super().restore_unacked()
        return []


class _Channel(stock.Channel):  # type: ignore[misc]
    def __init__(self, transport: "Transport", **options: Any) -> None:
        self._arguments = dict(transport.connection_arguments)
        if self._arguments:
            self.connection_class = self.connection_class_ssl = self._arguments.pop("connection_class")
        # kombu's other keys contain the name of a queue or an exchange, and so the namespace's hash tag.
        self.keyprefix_binding_deadlines = transport.prefix + getattr(stock.Channel, "keyprefix_binding_deadlines", "")
        super().__init__(transport, **options)
        if not self.ack_emulation:
            self.QoS = _QoS

    def _connparams(self, *arguments: Any, **options: Any) -> Any:
        # After a restart of Redis, a busy worker asks a closed channel, and the stock AttributeError ends the worker.
        if self.connection is None or self.connection.client is None:
            raise redis.ConnectionError("The channel is closed")
        found = super()._connparams(*arguments, **options) | self._arguments
        return {name: value for name, value in found.items() if "path" not in found or name not in _OF_TCP}

    def maybe_refresh_binding_expiry(self) -> None:
        """kombu calls it every second. A connection that only listens would never learn that the primary has moved."""
        for connection in (self._in_poll, self._in_listen):
            if connection and self._arguments:
                connection.leave_if_replaced()
        super().maybe_refresh_binding_expiry()

    def _brpop_read(self, **options: Any) -> Any:
        try:
            return super()._brpop_read(**options)
        except (Empty, redis.RedisError, OSError):
            raise
        except Exception as error:
            logger.warning("Dropped a message that is no Celery task (%s).", type(error).__name__)
            raise Empty from None


class Transport(stock.Transport):  # type: ignore[misc]
    Channel = _Channel
    connection_arguments: Mapping[str, Any] = {}
    """They override what kombu reads from its URL."""
    prefix = ""

    def _deliver(self, message: Any, queue: str) -> None:
        # Once kombu has counted a message against the prefetch, one that Celery trips over takes a slot for good.
        if "task" in (message.get("headers") or ()):
            _check_task(message)
        super()._deliver(message, queue)


def _check_task(message: dict[str, Any]) -> None:
    headers, body = message["headers"], message["body"]
    if message["properties"].get("body_encoding") == "base64":
        body = base64.b64decode(body)
    match message["content-type"], headers["id"], headers.get("timelimit"), json.loads(body):
        case "application/json", str(), None | [_, _], [list(), dict(), dict() | None]:
            return
    raise ValueError("It is not in the form of a task")
