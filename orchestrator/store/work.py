"""What one slot of a worker does to Redis: claim, read, commit."""

import dataclasses
import itertools
import json
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from orchestrator.errors import UnavailableError
from orchestrator.store import queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.records import ExecutionRecord, RequestRecord, RunRecord

logger = logging.getLogger("orchestrator")
T = TypeVar("T")


@dataclasses.dataclass(slots=True)
class Lease:
    """An execution as the store has it. When `warm`, only the journal's new entries come with it."""

    key: str
    id: str
    execution: ExecutionRecord
    run: RunRecord
    requests: list[RequestRecord]
    now: int
    warm: bool
    spec: str
    input: str
    entries: list[tuple[str, str | None]]
    token: int = 0
    message: dict[str, Any] | None = None
    """The Celery headers of the message that a commit took for it."""
    rewound: bool = False
    """Redis may have lost writes that this slot has seen."""

    @property
    def scopes(self) -> dict[str, str]:
        return queries.scopes(self.key, self.run)

    def known(self, length: int) -> commands.Known:
        return {"nonce": self.run["nonce"], "generation": self.execution["generation"], "length": length}


def _lease(header: commands.Described, strings: list[str], token: int = 0) -> Lease | None:
    if "execution" not in header:
        return None
    execution, requests = header["execution"], header.get("requests", [])
    for id, request in zip(execution.get("requests", ()), requests, strict=True):
        request["id"] = id
    entries: Any = list(zip(strings[2::2], strings[3::2], strict=True))
    return Lease(
        header["key"], header["id"], execution, header["run"], requests, header["now"], header.get("warm", False),
        strings[0], strings[1], entries, token, header.get("message"), header.get("rewound", False),
    )  # fmt: skip


def patiently(action: Callable[[], T], give_up: object = False) -> T:
    """Outlast a Redis that is away or full, until `give_up` turns true. Only for actions that are safe to repeat."""
    for attempt in itertools.count():
        try:
            return action()
        except UnavailableError as error:
            if give_up:
                raise
            if attempt % 60 == 1:
                logger.warning("%s Trying again.", error)
            time.sleep(min(0.05 * attempt, 0.5))
    raise AssertionError


class Reader:
    """Reads that need no lease."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def read(self, key: str, id: str, known: commands.Known | None = None) -> Lease | None:
        return _lease(*patiently(lambda: self.store.call(commands.Read(run=key, id=id, known=known))))

    def complete(self, lease: Lease, length: int) -> list[tuple[str, str | None]]:
        """The journal's entries after the first `length`. A lease carries only their first page."""
        entries, wanted = lease.entries, lease.execution.get("journal", 0) - length
        while len(entries) < wanted:
            page = self.read(lease.key, lease.id, lease.known(length + len(entries)))
            if page is None or not page.warm:
                break  # The execution has moved on, so the lease's token is void too.
            entries += page.entries[: wanted - len(entries)]
        return entries

    def field(self, key: str, name: str) -> str | None:
        def get() -> str | None:
            with self.store.guard() as redis:
                return redis.hget(self.store.keys.run + key, name)  # type: ignore[no-any-return]

        return patiently(get)

    def record(self, key: str, id: str) -> ExecutionRecord:
        return json.loads(self.field(key, f"x{id}") or "{}")  # type: ignore[no-any-return]

    def state(self, lease: Lease) -> dict[str, str]:
        return patiently(lambda: queries.state(self.store, lease.key, lease.run))

    def latest_output(self, lease: Lease, name: str) -> str | None:
        id = lease.id
        while id:
            if child := self.field(lease.key, f"l{id}{name}"):
                return self.field(lease.key, f"o{child}")
            id = self.record(lease.key, id).get("parent", "")
        return None


class Streak(Protocol):
    """Lets a commit that leaves its slot idle take the queue's next message in the same step."""

    taken: Lease | None

    def wants_more(self) -> bool: ...


class Slot(Reader):
    """Every write is safe to repeat: a second try finds its token void, and the slot's work is queued again."""

    def __init__(
        self,
        store: Store,
        worker: str,
        name: str,
        slot: str,
        lease_seconds: float,
        streak: Streak | None = None,
        stopping: object = False,
    ) -> None:
        """Once `stopping` is true, a claim no longer waits for Redis. A commit does, since its result is worth it."""
        super().__init__(store)
        self._streak, self._stopping = streak, stopping
        self._worker, self._name, self._slot, self._lease_ms = worker, name, slot, round(lease_seconds * 1000)
        self._tokens = itertools.count(time.time_ns() // 1_000_000)
        self._last_write = 0
        self._connection = store.own_connection()

    def _holding(self) -> dict[str, Any]:
        names = {"worker": self._worker, "name": self._name, "slot": self._slot}
        return names | {"lease_ms": self._lease_ms, "next_token": next(self._tokens)}

    def _lease_from(self, command: commands.Holding, blobs: Sequence[str] = ()) -> tuple[bool, Lease | None]:
        claims = isinstance(command, commands.Claim)
        header, strings = patiently(
            lambda: self.store.call(command, blobs, self._connection), claims and self._stopping
        )
        took, lease = not header.get("stale"), _lease(header, strings, command.next_token)
        if lease or (took and not claims):
            self._last_write = command.next_token
        return took, lease

    def claim(self, key: str, id: str, sent: int, known: commands.Known | None) -> Lease | None:
        if self._streak and (taken := self._streak.taken):
            self._streak.taken = None
            return taken
        claim = commands.Claim(run=key, id=id, sent=sent, known=known, last_write=self._last_write, **self._holding())
        try:
            return self._lease_from(claim)[1]
        except UnavailableError:
            return None

    def commit(
        self, lease: Lease, turn: commands.Turn, blobs: Sequence[str], known: dict[str, commands.Known]
    ) -> tuple[bool, Lease | None]:
        """Whether it took effect, and what to run next."""
        streak = self._streak
        commit = commands.Commit(
            run=lease.key, id=lease.id, token=lease.token, turn=turn, known=known,
            take=bool(streak and streak.wants_more()), **self._holding(),
        )  # fmt: skip
        took, following = self._lease_from(commit, blobs)
        if streak and following and following.message:
            streak.taken, following = following, None
        return took, following

    def say(self, lease: Lease, number: int, kind: str, text: str) -> None:
        where: dict[str, Any] = {"worker": self._worker, "slot": self._slot, "run": lease.key, "id": lease.id}
        patiently(
            lambda: self.store.call(commands.Say(**where, token=lease.token, number=number, kind=kind, text=text))
        )

    def revoked(self, lease: Lease) -> bool:
        """Whether the execution was cancelled or given to another. Never waits for Redis to come back."""
        try:
            with self.store.guard() as redis:
                record = json.loads(redis.hget(self.store.keys.run + lease.key, f"x{lease.id}") or "{}")
        except UnavailableError:
            return False
        return "interrupt" in record or record.get("token") != lease.execution["token"]

    def release(self, lost: bool) -> None:
        patiently(lambda: self.store.call(commands.Release(worker=self._worker, slot=self._slot, lost=lost)))
