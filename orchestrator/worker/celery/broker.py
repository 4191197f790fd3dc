"""How our own Celery app reaches its broker. A Redis URL means for the broker what it means for the store."""

import logging
import os
import ssl
import urllib.parse
from typing import Any

import kombu
from celery import Celery
from kombu.transport import redis as stock

from orchestrator.errors import OrchestratorError
from orchestrator.store import address, primary
from orchestrator.store.protocol.keys import Keys
from orchestrator.worker.celery import transport
from orchestrator.worker.shared import Shared

logger = logging.getLogger("orchestrator")

_OVERRIDES = ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL")
_SETTING = "ORCHESTRATOR_BROKER_URL"


def _in_kombus_spelling(url: str) -> str:
    if not url.startswith("unix://"):
        return url
    return url.replace("unix://", "redis+socket://", 1).replace("?db=", "?virtual_host=")


def is_the_store(app: Celery, shared: Shared) -> bool:
    """Whether the scripts can push to this app's queues themselves."""
    if app.conf.broker_transport_options.get("global_keyprefix"):
        return False
    with app.connection_for_write() as connection:
        if url := getattr(connection, "given_url", None):
            return bool(url == shared.redis_url)
    return bool(app.conf.broker_url == _in_kombus_spelling(shared.redis_url))


class Broker:
    def __init__(self, shared: Shared) -> None:
        own, namespace = shared.settings.broker_url, shared.settings.namespace
        url = self.url = own or shared.redis_url
        self._address = (address.parse(own, _SETTING) if _is_ours(own) else None) if own else shared.store.address
        self._finder = primary.finder(self._address, namespace) if self._address else None
        self.celery_url = _stand_in(self._address) if self._address else _checked(url)
        self._overrides = {os.environ[name] for name in _OVERRIDES if os.environ.get(name)}
        self._connection_class, self._transport_class = self._bind(Keys(namespace).broker)

    def warn_of_overrides(self) -> None:
        for name in _OVERRIDES:
            if os.environ.get(name, "") not in ("", self.url):
                logger.warning("%s, which Celery's --broker also sets, is ignored. Set %s instead.", name, _SETTING)

    def settings(self) -> dict[str, Any]:
        verified = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None}  # kombu fills in the host.
        return {
            "broker_url": self.celery_url,
            "broker_transport_options": transport.OPTIONS if self.celery_url.startswith(("redis", "sentinel")) else {},
            "broker_use_ssl": self.url.startswith("amqps://") and verified,
        }

    def connection(self, url: str, *arguments: Any, **options: Any) -> Any:
        """Celery prefers its variables to any setting. They are meant for another app, so they stay as they are."""
        if url == self.celery_url or url in self._overrides:
            chosen = {"transport": self._transport_class} if self._address else {}
            return self._connection_class(self.celery_url, *arguments, **options | chosen)
        return kombu.Connection(url, *arguments, **options)

    def _bind(self, names_begin: str) -> tuple[Any, Any]:
        """kombu sends a connection's options to Flower, so ours travel in the transport's class, which pools keep."""
        place = self._address

        class Transport(transport.Transport):
            connection_arguments = primary.connection_arguments(place, self._finder) if place else {}
            prefix = names_begin

        class Connection(kombu.Connection):  # type: ignore[misc]
            given_url = self.url

            def get_transport_cls(self) -> Any:
                found = super().get_transport_cls()
                return Transport if found is stock.Transport else found

            def info(self) -> Any:
                return super().info() | ({"transport": "redis"} if place else {})  # It must be JSON.

            def as_uri(self, *arguments: Any, **options: Any) -> Any:
                return place.shown if place else super().as_uri(*arguments, **options)

            def ensure_connection(self, *arguments: Any, **options: Any) -> Any:
                """kombu's pauses grow to 30 s, for which a worker would stand idle after a failover."""
                pauses = {"interval_start": 1, "interval_step": 1, "interval_max": 2} if len(arguments) < 3 else {}
                return super().ensure_connection(*arguments, **pauses | options)

        return Connection, Transport


def _is_ours(url: str) -> bool:
    """A list of alternatives, and these options, are kombu's own."""
    kombus = url.count("://") > 1 or "virtual_host=" in url or "credential_provider=" in url
    return url.strip().partition("://")[0].lower() in address.SCHEMES and not kombus


def _stand_in(place: address.Address) -> str:
    """Celery needs a URL that kombu can read. The credentials and the options are in `connection_arguments`."""
    if place.kind == "unix":
        return f"redis://unix-socket.invalid/{place.options['db']}"
    (host, port), verified = place.hosts[0], "?ssl_cert_reqs=required" * place.tls
    return f"redis{'s' * place.tls}://{f'[{host}]' if ':' in host else host}:{port}/{place.options['db']}{verified}"


def _checked(url: str) -> str:
    """kombu's errors quote what it cannot read, and it verifies no certificate unless it is told to."""
    parts = [
        f"{part}{'&' if '?' in part else '?'}ssl_cert_reqs=required"
        if part.startswith("rediss://") and "ssl_cert_reqs=" not in part
        else _in_kombus_spelling(part)
        for part in url.split(";")
    ]
    try:
        for part in parts:
            split = urllib.parse.urlsplit(part)
            if "://" not in part or (split.netloc and "@" in split.path + split.fragment + split.query.split("=")[0]):
                raise ValueError
            kombu.Connection(part).as_uri()
    except (ValueError, TypeError, KeyError):
        raise OrchestratorError(
            f"{_SETTING} is not valid. Set it like amqp://USER:PASSWORD@HOST:5672// or redis://:PASSWORD@HOST:6379/0. "
            "In a password, write / ? # @ ; as %2F %3F %23 %40 %3B."
        ) from None
    return ";".join(parts)
