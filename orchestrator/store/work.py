"""What a pool process does to Redis: claim, read, commit."""

import dataclasses
import functools
import itertools
import json
import logging
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from orchestrator.errors import FullError, UnavailableError
from orchestrator.store import queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.records import ExecutionRecord, RequestRecord, RunRecord
from orchestrator.store.state import LongValues, StateView

logger = logging.getLogger("orchestrator")
T = TypeVar("T")
_RELEASES_AT_ONCE = 100
_REQUESTS_AT_ONCE = 100


@dataclasses.dataclass(slots=True)
class Lease:
    """An execution as the store has it."""

    key: str
    id: str
    execution: ExecutionRecord
    run: RunRecord
    now: int
    spec: str
    input: str
    entries: list[tuple[str, str | None]]
    first: int | None
    """If set, `entries` begin at this position, and the spec and input are left out."""
    parent_task: int | None
    """Set if it stands for a message: the number in the id of its parent's task."""
    requests: list[RequestRecord] = dataclasses.field(default_factory=list)
    """Once `Reader.read_requests` has read them."""
    since: float = dataclasses.field(default_factory=time.monotonic)
    asked: float = dataclasses.field(default_factory=time.monotonic)
    """When the call that gave it was sent. The wait for the replicas lies between this and `since`."""

    @property
    def slot(self) -> str:
        return self.execution["token"].split(" ")[1]

    @property
    def scopes(self) -> dict[str, str]:
        return queries.scopes(self.key, self.run)

    def known(self, length: int) -> commands.Known:
        return {"nonce": self.run["nonce"], "generation": self.execution["generation"], "length": length}


def _leases(reply: commands.Leases, strings: list[str]) -> list[Lease]:
    leases, start = [], 0
    for header in reply.get("leases", ()):
        own, start = strings[start : start + header["strings"]], start + header["strings"]
        entries: Any = list(zip(own[2::2], own[3::2], strict=True))
        leases.append(Lease(
            header["key"], header["id"], header["execution"], header["run"], reply["now"], own[0], own[1], entries,
            header.get("first"), header.get("parent_task"),
        ))  # fmt: skip
    return leases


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
        self.long_values = LongValues()

    def read(self, key: str, id: str, known: commands.Known | None = None) -> Lease | None:
        return next(
            iter(_leases(*patiently(lambda: self.store.call(commands.Read(run=key, id=id, known=known))))), None
        )

    def fill(self, lease: Lease) -> bool:
        """Read what a lease left out. False if its run has expired since."""
        if lease.first is not None:
            if not (whole := self.read(lease.key, lease.id)):
                return False
            lease.spec, lease.input, lease.first = whole.spec, whole.input, None
            lease.entries = whole.entries[: lease.execution.get("journal", 0)]
        return True

    def complete(self, lease: Lease, length: int) -> list[tuple[str, str | None]]:
        """The journal's entries after the first `length`. A lease carries only a page of them."""
        entries = lease.entries if (lease.first or 0) == length else []
        wanted = lease.execution.get("journal", 0) - length
        while len(entries) < wanted:
            page = self.read(lease.key, lease.id, lease.known(length + len(entries)))
            if page is None or page.first is None or not page.entries:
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

    def read_requests(self, lease: Lease) -> None:
        """There may be too many for a script to give. They are at least as new as the lease."""
        ids, lease.requests = lease.execution.get("requests", []), []
        for start in range(0, len(ids), _REQUESTS_AT_ONCE):
            some = ids[start : start + _REQUESTS_AT_ONCE]
            texts = patiently(functools.partial(queries.fields, self.store, lease.key, [f"q{id}" for id in some]))
            lease.requests += [json.loads(text) | {"id": id} for id, text in zip(some, texts, strict=True) if text]

    def state(self, lease: Lease) -> StateView:
        return StateView(
            lease.key,
            lambda command: patiently(lambda: self.store.call(command)),
            lambda: patiently(lambda: queries.state(self.store, lease.key, lease.run)),
            self.long_values,
        )

    def latest_output(self, lease: Lease, name: str) -> str | None:
        id = lease.id
        while id:
            if child := self.field(lease.key, f"l{id}{name}"):
                return self.field(lease.key, f"o{child}")
            id = self.record(lease.key, id).get("parent", "")
        return None


def held(store: Store, worker: str) -> dict[str, str]:
    """For each of a worker's slots, its run's key and its execution's id. A slot's name begins with its process's."""
    with store.guard() as redis:
        return dict(redis.hgetall(store.keys.held + worker))


def slots_of(store: Store, worker: str, process: str) -> list[str]:
    return [slot for slot in held(store, worker) if slot.startswith(f"{process}:")]


def release(store: Store, worker: str, slots: list[str], died: bool = False, unused: bool = False) -> None:
    for start in range(0, len(slots), _RELEASES_AT_ONCE):
        some = slots[start : start + _RELEASES_AT_ONCE]
        store.call(commands.Release(worker=worker, slots=some, lost=died, seen_dying=died, unused=unused))


def executions(store: Store, places: Iterable[tuple[str, str]]) -> list[str]:
    """The text of each one's record, by its run's key and its id."""
    with store.guard() as redis, redis.pipeline(transaction=False) as pipe:
        for key, id in places:
            pipe.hget(store.keys.run + key, f"x{id}")
        return [text or "{}" for text in pipe.execute()]


def is_revoked(record: str, slot: str) -> bool:
    """Whether the execution was cancelled or given to another."""
    return '"interrupt":true' in record or f" {slot} " not in record


class Holder(Reader):
    """The leases of one pool process. Every call is safe to repeat.

    Each names the last write whose reply came. If Redis has another, the process releases what it does not know of.
    """

    def __init__(self, store: Store, worker: str, name: str, process: str, lease_seconds: float) -> None:
        super().__init__(store)
        self.worker, self.process = worker, process
        self.missteps = 0
        """How often that has happened. What the process has read may since have been undone."""
        self._name, self._lease_ms = name, round(lease_seconds * 1000)
        self._calls = map(f"{uuid.uuid4().hex[:6]}{{}}".format, itertools.count())
        self._last_write = ""
        self._slots: set[str] = set()
        self._unanswered: set[str] = set()
        self._connection = store.own_connection()

    def _call(
        self, kind: type[commands.Holding], blobs: Sequence[str], **more: Any
    ) -> tuple[commands.Leases, list[Lease]]:
        while True:
            command = kind(
                worker=self.worker, name=self._name, process=self.process, lease_ms=self._lease_ms,
                call=next(self._calls), last_write=self._last_write, **more,
            )  # fmt: skip
            asked = time.monotonic()
            self._unanswered.add(command.call)
            reply, strings = self.store.call(command, blobs, self._connection)
            self._unanswered.remove(command.call)
            if "refused" not in reply:
                break
            self._get_in_step()
        leases = _leases(reply, strings)
        self._unanswered.clear()
        for lease in leases:
            lease.asked = asked
            self._slots.add(lease.slot)
        if leases or reply.get("took"):
            self._last_write = command.call
        return reply, leases

    def _get_in_step(self) -> None:
        self.missteps += 1
        unknown = [slot for slot in slots_of(self.store, self.worker, self.process) if slot not in self._slots]
        # Those of a reply that never came were not run. The others were, and Redis has lost their commits.
        unseen = [slot for slot in unknown if slot.rpartition(":")[2].partition(".")[0] in self._unanswered]
        release(self.store, self.worker, unseen, unused=True)
        release(self.store, self.worker, [slot for slot in unknown if slot not in unseen])
        self._last_write = next(self._calls)
        self.store.call(commands.Release(worker=self.worker, slots=[], process=self.process, call=self._last_write))

    def claim(self, key: str, id: str, sent: int, known: commands.Known | None) -> Lease | None:
        return next(iter(self._call(commands.Claim, (), run=key, id=id, sent=sent, known=known)[1]), None)

    def commit(
        self, turns: list[commands.Finished], blobs: Sequence[str], **taking: Any
    ) -> tuple[list[tuple[bool, Lease | None]], list[Lease]]:
        """For each turn, whether it took effect and what to run next; and what was taken, as `Commit` describes."""
        try:
            reply, leases = self._call(commands.Commit, blobs, turns=[*map(self.long_values.shorten, turns)], **taking)
            if reply.get("changed"):
                reply, leases = self._call(commands.Commit, blobs, turns=turns, **taking)
        except FullError:
            reply, leases = self._call(commands.CommitWhenFull, blobs, turns=turns) if turns else ({}, [])
        self._slots.difference_update(turn["token"].split(" ")[1] for turn in turns)
        after = {header.get("after"): lease for header, lease in zip(reply.get("leases", ()), leases, strict=True)}
        ends = [(took, after.get(number)) for number, took in enumerate(reply.get("took", ()), 1)]
        return ends, [lease for lease in leases if lease.parent_task]

    def say(self, lease: Lease, number: int, kind: str, text: str) -> None:
        say = commands.Say(
            run=lease.key, id=lease.id, token=lease.execution["token"], number=number, kind=kind, text=text
        )
        patiently(lambda: self.store.call(say))

    def give_back(self, leases: list[Lease], unused: bool = False) -> None:
        slots = [lease.slot for lease in leases]
        patiently(lambda: release(self.store, self.worker, slots, unused=unused))
        self._slots.difference_update(slots)

    def label(self, lease: Lease, labels: dict[str, str]) -> None:
        label = commands.Label(run=lease.key, id=lease.id, token=lease.execution["token"], labels=labels)
        patiently(lambda: self.store.call(label))

    def begin_step(self, lease: Lease, input: str | None) -> bool:
        """Whether the body may begin."""
        begin = commands.BeginStep(
            worker=self.worker, run=lease.key, id=lease.id, token=lease.execution["token"],
            input=None if input is None else commands.FIRST_BLOB,
        )  # fmt: skip
        return not patiently(lambda: self.store.call(begin, [] if input is None else [input]))[0]

    def keeps_to_rates(self, lease: Lease) -> bool:
        """Whether the body may begin now. It takes a call only if that is long after the lease."""
        within = lease.execution.get("begin_within")
        if within is None or time.monotonic() - lease.asked <= within / 1000:
            return True
        late = commands.BeginLate(run=lease.key, id=lease.id, token=lease.execution["token"])
        return not patiently(lambda: self.store.call(late))[0]

    def give_up(self, lease: Lease) -> None:
        """It counts as a loss."""
        patiently(lambda: self.store.call(commands.Release(worker=self.worker, slots=[lease.slot], lost=True)))
        self._slots.discard(lease.slot)
