"""Flower counts waiting messages over a connection of its own, which knows only Celery's forms of a Redis URL."""

import asyncio
import sys
from collections.abc import Iterable
from typing import Any

from celery import Celery, signals

from orchestrator.worker.celery.transport import Transport


class _Queues:
    """Stands for `flower.utils.broker.Broker`."""

    def __init__(self, app: Celery) -> None:
        self._app = app

    async def queues(self, names: Iterable[str]) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self._count, names)

    def _count(self, names: Iterable[str]) -> list[dict[str, Any]]:
        with self._app.connection_for_read() as connection:
            channel = connection.ensure_connection(max_retries=0).default_channel
            return [{"name": name, "messages": channel.queue_declare(name).message_count} for name in names]


def install(app: Celery) -> None:
    def use_our_connection(sender: Any, **_: Any) -> None:
        if sender is app and (views := sys.modules.get("flower.views")):
            with app.connection_for_read() as connection:
                if isinstance(connection.transport, Transport):
                    views.BaseHandler.get_broker = lambda _: _Queues(app)

    signals.import_modules.connect(use_our_connection, weak=False)  # Flower sends it as it starts.
