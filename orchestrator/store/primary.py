"""Connections that lead to the primary, wherever it is now. The store and the broker both use them.

A namespace lives on one server even in a Cluster, so a plain connection will do if it asks where to go first.
"""

import abc
import math
import random
import time
from collections.abc import Iterable
from typing import Any

import redis
from redis.crc import key_slot

from orchestrator.errors import OrchestratorError
from orchestrator.store.address import Address, Host
from orchestrator.store.protocol.keys import Keys

_ASK_SECONDS = 1
_RECHECK_SECONDS = 2
_SKIP_SILENT_SECONDS = 30


class NotPrimaryError(redis.ConnectionError):
    """This server is not the one to use, or not just now. The connection is closed, and its next use asks again."""


class Finder(abc.ABC):
    """Safe across threads. One that does not answer is asked last for a while."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.known: Host | None = None
        self._hosts = address.hosts
        self._clients: dict[Host, Any] = {}
        self._silent_until: dict[Host, float] = {}

    @abc.abstractmethod
    def _ask(self, hosts: Iterable[Host], failures: list[Exception]) -> Host | None: ...

    def has_left(self, host: Host) -> bool:
        return False

    def find(self) -> Host:
        """While nobody answers, the last known primary is the best guess."""
        failures: list[Exception] = []
        prompt = self._prompt_hosts()
        silent = [host for host in self._hosts if host not in prompt]
        self.known = self._ask(prompt, failures) or self._ask(silent, failures) or self.known
        if self.known is None:  # One that answered knows better what is wrong than one that did not.
            raise min(failures, key=lambda error: type(error) in (redis.ConnectionError, redis.TimeoutError))
        return self.known

    def _prompt_hosts(self) -> list[Host]:
        return [host for host in self._hosts if self._silent_until.get(host, 0) <= time.monotonic()]

    def _connect(self, host: Host, **options: Any) -> None:
        quick: dict[str, Any] = {"socket_timeout": _ASK_SECONDS, "socket_connect_timeout": _ASK_SECONDS}
        options = {**self.address.options, **quick, "host": host[0], "port": host[1], "db": 0, **options}
        pool = redis.ConnectionPool(self.address.connection_class, 10_000, decode_responses=True, **options)
        self._clients[host] = redis.Redis.from_pool(pool)

    def _failed(self, host: Host, error: Exception, failures: list[Exception]) -> None:
        self._silent_until[host] = time.monotonic() + _SKIP_SILENT_SECONDS
        failures.append(error)

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()


class Sentinels(Finder):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._next_check = math.inf

    def client(self, host: Host) -> Any:
        """Sentinels often have no password although the servers do, and then refuse one."""
        if host not in self._clients:
            self._connect(host, username=None, password=None)
            try:
                self._clients[host].ping()
            except redis.AuthenticationError:
                self._connect(host, **self.address.sentinel_credentials)
            except redis.RedisError:
                self._clients.pop(host, None)
                raise
        return self._clients[host]

    def _ask(self, hosts: Iterable[Host], failures: list[Exception]) -> Host | None:
        """The latest epoch wins: a sentinel that was cut off with the old primary still names that."""
        answers = []
        for host in hosts:
            try:
                about = self.client(host).sentinel_master(self.address.name)
                answers.append((int(about["config-epoch"]), (about["ip"], int(about["port"]))))
            except redis.RedisError as error:
                self._failed(host, self._explain(host, error), failures)
        self._next_check = time.monotonic() + _RECHECK_SECONDS
        return max(answers)[1] if answers else None

    def _explain(self, host: Host, error: redis.RedisError) -> Exception:
        if "No such master" in str(error):
            return NotPrimaryError(f"The sentinel on port {host[1]} monitors no primary named {self.address.name!r}")
        if "unknown command" in str(error):
            return OrchestratorError(
                f"The server at {host[0]}:{host[1]} is no sentinel. List the sentinels in the URL, which usually "
                "listen on port 26379, or begin it with redis://."
            )
        if isinstance(error, redis.AuthenticationError):
            return redis.AuthenticationError(
                "A sentinel wants a password. If it is not the servers', add ?sentinel_password= to the URL."
            )
        return error

    def has_left(self, host: Host) -> bool:
        """A primary that is cut off from its sentinels does not know that it was replaced, so they are asked."""
        if time.monotonic() >= self._next_check:
            self._next_check = math.inf  # Other threads go on meanwhile.
            try:
                self.known = self._ask(self._prompt_hosts(), []) or self.known
            finally:
                self._next_check = time.monotonic() + _RECHECK_SECONDS
        return host != self.known


class ClusterNodes(Finder):
    def __init__(self, address: Address, namespace: str | None) -> None:
        if not namespace:
            raise OrchestratorError(
                "On a Redis Cluster a deployment needs a namespace, which keeps its keys in one hash slot. Set "
                "ORCHESTRATOR_NAMESPACE for every worker and client, or give Client a namespace."
            )
        super().__init__(address)
        self.slot = key_slot(Keys(namespace).config.encode())

    def _ask(self, hosts: Iterable[Host], failures: list[Exception]) -> Host | None:
        """In random order, so that a node whose view is stale is not believed twice."""
        for host in sorted(hosts, key=lambda _: random.SystemRandom().random()):
            if host not in self._clients:
                self._connect(host)
            try:
                ranges = self._clients[host].execute_command("CLUSTER", "SLOTS")
            except redis.RedisError as error:
                self._failed(host, self._explain(host, error), failures)
                continue
            # A node that gives no name for another means its own.
            owners = [(first, last, [(n[0] or host[0], n[1]) for n in nodes]) for first, last, *nodes in ranges]
            self._hosts = tuple({*self.address.hosts, *(node for *_, nodes in owners for node in nodes)})
            for first, last, nodes in owners:
                if first <= self.slot <= last:
                    return nodes[0]
            failures.append(NotPrimaryError(f"No node of the Cluster serves slot {self.slot}"))
        return None

    def _explain(self, host: Host, error: redis.RedisError) -> Exception:
        if "cluster support disabled" in str(error):
            return OrchestratorError(
                f"The server at {host[0]}:{host[1]} is in no Cluster. Begin the URL with redis://."
            )
        return error


def finder(address: Address, namespace: str | None) -> Finder | None:
    if address.kind == "cluster":
        return ClusterNodes(address, namespace)
    return Sentinels(address) if address.kind == "sentinel" else None


def connection_arguments(address: Address, finder: Finder | None) -> dict[str, Any]:
    """For a `redis.ConnectionPool`."""

    class Connection(address.connection_class):  # type: ignore[name-defined,misc]
        def _connect(self) -> Any:
            if finder:
                self.host, self.port = finder.find()
            return super()._connect()

        def leave_if_replaced(self) -> None:
            if finder and self.is_connected and finder.has_left((self.host, self.port)):
                self.disconnect()
                raise NotPrimaryError("The sentinels have chosen another primary")

        def send_packed_command(self, *arguments: Any, **options: Any) -> None:
            self.leave_if_replaced()
            super().send_packed_command(*arguments, **options)

        def read_response(self, *arguments: Any, **options: Any) -> Any:
            try:
                return super().read_response(*arguments, **options)
            except redis.ResponseError as error:
                if not (cause := _why_not_primary(error, address)):
                    raise
            self.disconnect()
            raise NotPrimaryError(cause)

    place = {} if address.kind == "unix" else dict(zip(("host", "port"), address.hosts[0], strict=True))
    return {"connection_class": Connection} | place | address.options


def _why_not_primary(error: redis.ResponseError, address: Address) -> str | None:
    kinds, text = redis.exceptions, str(error)
    if isinstance(error, kinds.ReadOnlyError | kinds.MasterDownError) or text.startswith("UNBLOCKED"):
        return "The server is a replica, and takes no write"
    if address.kind != "cluster":
        return None
    if isinstance(error, kinds.MovedError):
        return "Another node has the namespace's slot now"
    if isinstance(error, kinds.AskError | kinds.TryAgainError):
        return "The namespace's slot is moving to another node"
    return text if isinstance(error, kinds.ClusterDownError) else None
