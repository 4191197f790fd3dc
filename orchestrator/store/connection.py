"""The connection to Redis, and the one way to run a script on it."""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from orchestrator.errors import FullError, OrchestratorError, UnavailableError
from orchestrator.store import address, primary, repeats, replicas
from orchestrator.store.protocol.commands import Command, Confirm, R
from orchestrator.store.protocol.keys import FORMAT, Keys
from orchestrator.store.scripts import only_reads, script

_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode
_TEMPORARY = ("READONLY", "MISCONF", "BUSY")
_A_COMMAND = ("PING",) if redis.VERSION < (5, 3) else ()  # Its pool wants one named, and later ones warn of that.
_CLUSTER_ERRORS = (redis.exceptions.AskError, redis.exceptions.ClusterError, redis.exceptions.ClusterCrossSlotError)
_OF_A_CLUSTER = ("non local key", "same slot", "in cluster mode")


class NewerFormatError(OrchestratorError):
    """Redis holds data that a later release wrote."""


class ForbiddenError(UnavailableError):
    """The Redis user lacks a permission."""


OwnConnection = redis.connection.AbstractConnection


class Store:
    """Safe across threads and forks.

    A lost reply is made good for a change from outside (see `repeats`), for a script that only reads, and for a plain
    command under `guard`, which must therefore be harmless to send twice. Workers repeat their own scripts.
    """

    def __init__(self, url: str, namespace: str | None = None, replicas: int = 0) -> None:
        self.replicas = replicas
        self.url, self.namespace, self.keys = url, namespace, Keys(namespace)
        self.address = address.parse(url)
        self.finder = primary.finder(self.address, namespace)
        arguments = primary.connection_arguments(self.address, self.finder)
        arguments["retry"] = Retry(NoBackoff(), 1)
        pool = redis.ConnectionPool(max_connections=self.address.max_connections, decode_responses=True, **arguments)
        self.redis: Any = redis.Redis.from_pool(pool)
        self.reply_seconds: float = arguments["socket_timeout"]
        self.longest_block = 0.8 * self.reply_seconds
        """For how many seconds a command may ask Redis to wait."""

    @contextlib.contextmanager
    def guard(self) -> Iterator[Any]:
        """Gives the client, and turns its errors into ours."""
        try:
            yield self.redis
        except redis.RedisError as error:
            raise self._explain(error) from None

    def _explain(self, error: redis.RedisError) -> Exception:
        place, text = self.address.shown, str(error)
        if isinstance(error, redis.exceptions.NoPermissionError) or "The user executing the script" in text:
            return ForbiddenError(
                f"Redis at {place} refused us: {text.rstrip('.')}. `orchestrator doctor` names what the user lacks."
            )
        if isinstance(error, redis.AuthenticationError):
            return UnavailableError(
                f"Redis at {place} refused us: {text} Check the password in ORCHESTRATOR_REDIS_URL."
            )
        if isinstance(error, _CLUSTER_ERRORS) or any(words in text for words in _OF_A_CLUSTER):
            host = place.partition("://")[2].partition("/")[0]
            return OrchestratorError(
                f"Redis at {place} is a node of a Cluster. Set ORCHESTRATOR_REDIS_URL to "
                f"redis{'s' * self.address.tls}+cluster://{host}, with any password as before, and set "
                "ORCHESTRATOR_NAMESPACE."
            )
        if isinstance(error, redis.exceptions.OutOfMemoryError) or "OOM" in text.split():
            return FullError(
                f"Redis at {place} is full, so it takes no new work. Raise its maxmemory, or lower "
                "ORCHESTRATOR_RETENTION_SECONDS. Open runs go on when there is room."
            )
        if text.startswith("FORMAT"):
            return NewerFormatError(
                f"Redis at {place} holds format {text.split()[1]}, and this release knows only format {FORMAT}. "
                "Upgrade orchestrator here."
            )
        if "NOREPLICAS" in text:
            return UnavailableError(
                f"Redis at {place} takes no write, since it has fewer replicas than its min-replicas-to-write. "
                "Bring the replicas back: `orchestrator doctor` shows them."
            )
        if isinstance(error, primary.NotPrimaryError):
            self.redis.connection_pool.disconnect(inuse_connections=False)
            return UnavailableError(
                f"Redis at {place} has no primary for us: {text.rstrip('.')}. If a failover or a move does not explain "
                "it, correct ORCHESTRATOR_REDIS_URL."
            )
        if "CERTIFICATE_VERIFY_FAILED" in text:
            return UnavailableError(
                f"Redis at {place} is not trusted: {text.rstrip('.')}. Use the host name that is on its certificate, "
                "and for a private authority add ?ssl_ca_certs=FILE to ORCHESTRATOR_REDIS_URL."
            )
        if isinstance(error, redis.TimeoutError) and "connecting" not in text:
            return UnavailableError(
                f"Redis at {place} gave no reply within {self.reply_seconds:g} s. Look at its load, and at the network."
            )
        if isinstance(error, redis.ConnectionError | redis.TimeoutError) or text.startswith(_TEMPORARY):
            return UnavailableError(
                f"Cannot reach Redis at {place}: {text.rstrip('.')}. Start it, or correct ORCHESTRATOR_REDIS_URL."
            )
        if "unknown command" in text and self._is_sentinel():
            return OrchestratorError(
                f"The server at {place} is a sentinel. Set ORCHESTRATOR_REDIS_URL like "
                "redis+sentinel://:PASSWORD@HOST:26379,HOST:26379/NAME."
            )
        return OrchestratorError(
            f"Redis at {place} refused a command: {text}. Redis 7 or Valkey 8, or later, is needed."
        )

    def _is_sentinel(self) -> bool:
        with contextlib.suppress(redis.RedisError):
            return bool(self.redis.role()[0] == "sentinel")
        return False

    @contextlib.contextmanager
    def changing(self) -> Iterator[Any]:
        """As `guard`, but ends only when the replicas have all that was written or read within it.

        Write through the client that it gives, and not a pipeline, which would use another connection.
        """
        with self.guard(), self.redis.client() as client:
            yield client
            self._send(Confirm(), (), client.connection)

    def own_connection(self) -> OwnConnection:
        """One thread's own connection, which spares each command the pool's checks.

        After a restart of Redis its first command fails, so it is only for commands that the caller repeats.
        """
        return self.redis.connection_pool.make_connection()  # type: ignore[no-any-return]

    def call(
        self, command: Command[R], blobs: Sequence[str] = (), on: OwnConnection | None = None
    ) -> tuple[R, list[str]]:
        """Gives its reply, and the strings that follow that. `replicas.awaited_when` says which wait for replicas."""
        if repeats.is_change(type(command)):
            repeats.give_receipt(command)
            return repeats.until_confirmed(functools.partial(self._send, command, blobs, on))
        if only_reads(type(command).__name__):
            return repeats.twice_at_most(functools.partial(self._send, command, blobs, on))
        return self._send(command, blobs, on)

    def _send(self, command: Command[R], blobs: Sequence[str], on: OwnConnection | None) -> tuple[R, list[str]]:
        source, sha = script(type(command).__name__, self.namespace)
        given = {key: value for key, value in vars(command).items() if value is not None}
        if self.replicas:
            given["replicas"] = self.replicas
        named, pool = _encode(given), self.redis.connection_pool
        connection: Any = on
        try:
            connection = on or pool.get_connection(*_A_COMMAND)
            try:
                connection.send_command("EVALSHA", sha, 1, self.keys.absent, named, *blobs)
                reply = connection.read_response()
            except redis.exceptions.NoScriptError:
                connection.send_command("EVAL", source, 1, self.keys.absent, named, *blobs)
                reply = connection.read_response()
            if isinstance(reply[0], int):
                wanted, reply = reply
                replicas.wait(connection, wanted, self.address.shown, self.longest_block)
        except redis.RedisError as error:
            if connection and isinstance(error, redis.ConnectionError | redis.TimeoutError):
                raise repeats.LostReplyError(str(self._explain(error))) from None
            raise self._explain(error) from None
        finally:
            if connection and not on:
                pool.release(connection)
        return json.loads(reply[0]), reply[1:]

    def close(self) -> None:
        self.redis.close()
        if self.finder:
            self.finder.close()
