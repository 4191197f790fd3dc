"""The connection to Redis, and the one way to run a script on it."""

import contextlib
import functools
import json
import urllib.parse
from collections.abc import Iterator, Sequence
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from orchestrator.errors import FullError, OrchestratorError, UnavailableError
from orchestrator.store import repeats, replicas
from orchestrator.store.protocol.commands import Command, R
from orchestrator.store.protocol.keys import FORMAT, Keys
from orchestrator.store.scripts import only_reads, script

_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode
_TEMPORARY = ("READONLY", "MISCONF", "BUSY", "MASTERDOWN", "NOREPLICAS")
REPLY_SECONDS = 10


class NewerFormatError(OrchestratorError):
    """Redis holds data that a later release wrote."""


def without_password(url: str) -> str:
    parts = urllib.parse.urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


OwnConnection = redis.connection.AbstractConnection


class Store:
    """Safe across threads and forks.

    A lost reply is made good for a change from outside (see `repeats`), for a script that only reads, and for a plain
    command under `guard`, which must therefore be harmless to send twice. Workers repeat their own scripts.
    """

    def __init__(self, url: str, namespace: str | None = None, replicas: int = 0) -> None:
        self.replicas = replicas
        self.url, self.namespace, self.keys = url, namespace, Keys(namespace)
        try:
            self.redis: Any = redis.Redis.from_url(
                url,
                decode_responses=True,
                encoding_errors="replace",
                socket_timeout=REPLY_SECONDS,
                socket_connect_timeout=3,
                retry=Retry(NoBackoff(), 1),
                protocol=2,
                max_connections=10_000,
            )
        except ValueError as error:
            raise OrchestratorError(
                f"The Redis URL is not valid: {error}. Set ORCHESTRATOR_REDIS_URL like redis://:PASSWORD@HOST:6379/0."
            ) from None

    @contextlib.contextmanager
    def guard(self) -> Iterator[Any]:
        """Gives the client, and turns its errors into ours."""
        try:
            yield self.redis
        except redis.RedisError as error:
            raise self._explain(error) from None

    def _explain(self, error: redis.RedisError) -> Exception:
        place, text = without_password(self.url), str(error)
        if isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError):
            return UnavailableError(
                f"Redis at {place} refused us: {text} Check the password in ORCHESTRATOR_REDIS_URL."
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
        if isinstance(error, redis.ReadOnlyError):  # After a failover, the address may lead to the new primary.
            self.redis.connection_pool.disconnect(inuse_connections=False)
        if isinstance(error, redis.TimeoutError) and "connecting" not in text:
            return UnavailableError(
                f"Redis at {place} gave no reply within {REPLY_SECONDS} s. Look at its load, and at the network."
            )
        away = isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError)
        if away or text.startswith(_TEMPORARY):
            return UnavailableError(
                f"Cannot reach Redis at {place}: {text.rstrip('.')}. Start it, or correct ORCHESTRATOR_REDIS_URL."
            )
        return OrchestratorError(
            f"Redis at {place} refused a command: {text}. Redis 7 or Valkey 8, or later, is needed."
        )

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
            connection = on or pool.get_connection()
            try:
                connection.send_command("EVALSHA", sha, 0, named, *blobs)
                reply = connection.read_response()
            except redis.exceptions.NoScriptError:
                connection.send_command("EVAL", source, 0, named, *blobs)
                reply = connection.read_response()
            if isinstance(reply[0], int):
                wanted, reply = reply
                replicas.wait(connection, wanted, without_password(self.url))
        except redis.RedisError as error:
            if isinstance(error, redis.ReadOnlyError) and connection:
                connection.disconnect()
            if connection and isinstance(error, redis.ConnectionError | redis.TimeoutError):
                raise repeats.LostReplyError(str(self._explain(error))) from None
            raise self._explain(error) from None
        finally:
            if connection and not on:
                pool.release(connection)
        return json.loads(reply[0]), reply[1:]

    def close(self) -> None:
        self.redis.close()
