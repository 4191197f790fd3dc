"""The commands, with their arguments and replies. `CheckToken` is lua/commands/check_token.lua, which has its rules.

A `Blob` is the index of a large value that follows the named arguments. Users' data is opaque text throughout.
"""

import dataclasses
from typing import Any, Generic, TypedDict, TypeVar, dataclass_transform

from orchestrator.store.protocol.records import ArchiveRecord, ExecutionRecord, LimitRule, RequestRecord, RunRecord

R = TypeVar("R")
Blob = int
FIRST_BLOB = 2


@dataclass_transform(kw_only_default=True)
class Command(Generic[R]):
    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)


class Reply(TypedDict, total=False):
    refused: str  # One word, which the caller turns into an error.
    detail: Any
    created: bool
    now: int
    more: bool


# From outside.


class Firing(TypedDict, total=False):
    """A schedule as it was read, and where it moves to. Without the times, somebody has triggered it."""

    name: str
    revision: int
    was: int
    next: int


class Start(Command[Reply]):
    key: str
    id: str
    flow: str
    nonce: str
    digest: str
    input: Blob
    spec: str
    spec_id: str
    session: str
    user: str
    session_id: str | None
    user_id: str | None
    state: dict[str, str] | None
    by: str | None
    via: str | None  # The service that acts for `by`.
    starter: str | None
    other_starters: list[str] | None = None
    at: int | None = None
    firing: Firing | None = None
    labels: dict[str, str] | None
    priority: str | None = None


class Answer(Command[Reply]):
    run: str
    id: str
    order: int  # Which opening of the request was checked.
    answer: str
    shown: str
    by: str | None
    via: str | None
    who: str | None
    person: str


class Cancel(Command[Reply]):
    run: str
    by: str | None
    undo: bool = False


class Retry(Command[Reply]):
    run: str
    by: str | None
    nonce: str  # The same when the call is repeated.


class Erase(Command[Reply]):
    run: str
    id: str
    by: str | None
    shared: bool  # Also the state that other runs can see.
    flow: str | None = None  # Given for a run that has left Redis,
    scopes: list[str]  # as is its shared state that is to go.


class EraseSignals(Command[Reply]):
    numbers: list[int]


class StopArchive(Command[Reply]):
    by: str | None


class Unindex(Command[Reply]):
    pass


class Rewrite(TypedDict, total=False):
    id: str  # A sortable one.
    key: str  # Of its run.
    text: str  # The AuditRecord that takes its place, if any does.


class RewriteAudit(Command[Reply]):
    entries: list[Rewrite]


class Confirm(Command[Reply]):
    """Does nothing but wait for the replicas."""


class Signal(Command[Reply]):
    name: str
    key: str
    mailbox: str
    value: Blob
    id: str | None
    identity: str | None  # The digest by which a repeat is known.
    run: str | None  # One that must be able to take it.
    most: int  # Untaken signals.
    by: str | None


class DropSignal(Command[Reply]):
    number: int
    by: str | None


class SetSchedule(Command[Reply]):
    name: str
    flow: str
    input: Blob
    digest: str
    timing: str
    overlap: str
    next: int | None  # None pauses it.
    detail: str  # For the audit log.
    by: str | None


class PauseSchedule(Command[Reply]):
    name: str
    revision: int
    next: int | None
    by: str | None


class DeleteSchedule(Command[Reply]):
    name: str
    by: str | None


class Pause(Command[Reply]):
    run: str
    paused: bool
    by: str | None


class SetLimit(Command[Reply]):
    name: str
    changes: LimitRule | None
    detail: str  # For the audit log.
    by: str | None


class CheckToken(Command[Reply]):
    token: str
    refusals: str  # A key, as `sign_in` is.
    most: int
    window_seconds: int
    sign_in: str | None
    seconds: int


class SignIn(Command[Reply]):
    sign_in: str  # A key,
    sign_ins: str  # and that of the set to list it in.
    person: str
    seconds: int


class ReadState(Command[Reply]):
    scopes: list[str]  # Their names and values follow the reply.


class DeleteState(Command[Reply]):
    scope: str
    names: list[str] | None
    by: str | None
    detail: str  # For the audit log. The reply's is the number of keys.


class Shed(Command[Reply]):
    run: str
    nonce: str
    fields: dict[str, str]  # Of the run's hash, with what is to stand there.
    warning: str


class ReadAudit(Command[Reply]):
    run: str | None
    after: str | None  # A sortable id.
    limit: int
    newest_first: bool


# From a pool process.


class Head(TypedDict, total=False):
    """The beginning of a long value,"""

    bytes: int
    sha1: str
    rest: str  # and in a write what follows it.


class KeyRead(TypedDict, total=False):
    size: int  # Of all the run's state, in bytes.
    mixed: bool
    whole: bool  # All names and values follow. If not, the one value does,
    kept: bool  # without its head.


class ReadKey(Command[KeyRead]):
    run: str
    name: str
    head: Head | None


class Known(TypedDict):
    """How much of a parent's journal the caller has in memory."""

    nonce: str
    generation: int
    length: int


class Described(TypedDict, total=False):
    """An execution. The spec, the input, and pairs of journal entry and result follow."""

    key: str
    id: str
    execution: ExecutionRecord
    run: RunRecord  # The part that a turn needs.
    strings: int  # How many follow for it.
    first: int  # If set, the entries begin here, as the rest is `Known`, and the spec and input are empty.
    after: int  # The number of the turn that it follows,
    parent_task: int  # or, if it stands for a message, the number in the id of its parent's task.


class Leases(Reply, total=False):
    changed: bool  # A `grown` value is not as the caller thought, so nothing was done.
    leases: list[Described]
    took: list[bool]  # For each turn, whether it took effect.


class Order(TypedDict, total=False):
    """A child to start, or to cancel."""

    id: str
    name: str
    run_id: str
    spec: str
    input: Blob
    queue: str
    branch: str
    delay: int
    mailbox: str  # From here to `message`, a wait's for a signal.
    endless: bool
    follows: str  # The wait whose signal was refused,
    parked: dict[str, Any]  # with the entry
    message: Blob  # and the message that park that.
    undoes: str
    alone: bool
    needs: str
    revive: bool
    cancel: bool


class Question(RequestRecord, total=False):
    again: bool  # Its answer was seen, and is not taken.


class Turn(TypedDict, total=False):
    """What an execution did, and what becomes of it."""

    outcome: str  # A function of lua/lib/outcomes.lua.
    ran: bool  # Its body did.
    writes: dict[str, str]
    grown: dict[str, Head]  # Further writes.
    labels: dict[str, str]
    said: list[tuple[str, str]]
    usage: dict[str, int]
    note: Blob  # From here to `completions`, a parent's: its journal entry.
    calls: list[Order]
    specs: dict[str, str]
    steps: int
    seen: int
    limit: int
    wide: bool
    timeout_ms: int
    need: int
    completions: int
    result: Blob
    summary: str  # Of an error.
    fatal: list[int]  # The positions in the journal of the failures that it came from.
    delay_ms: int  # Until the retry.
    cancel_children: bool
    limits: dict[str, LimitRule]  # The declarations behind its calls' `needs`,
    needs: str  # or its own, which it has found to be missing from its record.
    began_ms: int  # How long ago the body of a limited node began, if it did.
    hold_ms: int  # Its error's `retry_after`.
    closing: list[str]  # Requests that are no longer wanted,
    questions: list[Question]  # and those to open. A new one has a body.
    asked: list[str]  # All that it waits for,
    open: int  # of which it takes so many to be open.
    due: bool  # It has an answer or a lapse still to act on.
    used: int
    route: str
    request: str  # The one to open again,
    reason: str  # and why.


class Finished(TypedDict):
    run: str
    id: str
    token: str
    turn: Turn
    known: dict[str, Known]  # By execution.


class Holding(Command[Leases]):
    worker: str
    name: str
    process: str
    lease_ms: int
    call: str  # Names this call,
    last_write: str  # and the process's last one that wrote.


class Claim(Holding):
    run: str
    id: str
    sent: int  # The message's time.
    known: Known | None


class Commit(Holding):
    turns: list[Finished]
    queues: list[str]  # Messages are taken from these,
    take: int  # at most so many,
    room: int  # while the call gives no more leases than this.
    busy: bool  # The process holds other leases.
    brief: dict[str, bool]  # The specs of blocking leaves of which it may hold many.


class CommitWhenFull(Holding):
    turns: list[Finished]


class Read(Command[Leases]):
    run: str
    id: str
    known: Known | None = None


class BeginStep(Command[Reply]):
    worker: str
    run: str
    id: str
    token: str
    input: Blob | None  # As the body gets it, if that is not as it was given.


class BeginLate(Command[Reply]):
    run: str
    id: str
    token: str


class Say(Command[Reply]):
    run: str
    id: str
    token: str
    number: int
    kind: str
    text: str


class Label(Command[Reply]):
    run: str
    id: str
    token: str
    labels: dict[str, str]


class Release(Command[Reply]):
    worker: str
    slots: list[str]
    lost: bool = False
    seen_dying: bool = False
    unused: bool = False  # No body began under them.
    process: str | None = None  # Its last write is from now on
    call: str | None = None  # this one.


# From a worker's main process.


class Announced(TypedDict):
    edition: int


class Announce(Command[Announced]):
    flows: dict[str, str]
    sensitive: list[str]


class DeclareLimits(Command[Reply]):
    declared: dict[str, LimitRule]
    retired: list[str]
    counted: bool  # They are of all live workers, not of one that is starting.


class Beat(TypedDict):
    now: int
    overdue: dict[str, int]  # For each queue with a long-unclaimed message, the time of the latest claimed one.
    announced: bool  # If not, the caller has to announce its flows again.
    elected: bool  # The caller is to sweep.
    workers: int
    holding: bool  # One of its slots has a lease.


class Heartbeat(Command[Beat]):
    worker: str
    about: str  # Its WorkerRecord.
    queues: list[str]
    lease_ms: int
    direct: bool
    edition: int | None  # As its announcement gave it.
    least_replicas: int = 0


class Swept(TypedDict, total=False):
    wait_ms: int  # Until more is due, if anything is.
    elected: bool
    roster: int  # It and the number of workers that are
    alive: int  # change when a census is due.
    failures: dict[str, str]  # Why each item failed that did.


class Sweep(Command[Swept]):
    worker: str
    lease_ms: int
    retention_ms: int


class SkipSchedule(Command[Reply]):
    firing: Firing
    reason: str


class Census(Command[Announced]):
    roster: int
    slots: dict[str, int]  # For each queue,
    code: dict[str, str]  # as are the versions of the code, with spaces between.
    webhook: bool
    mixed: bool
    most_replicas: int
    absent: list[str]  # Announced flows that no worker has,
    absent_ms: int  # and how long each may stay so.


class Resent(TypedDict):
    more: bool
    failures: dict[str, str]


class Resend(Command[Resent]):
    queue: str
    before: int


class ResumeStuck(Command[Resent]):
    runs: list[str]


class TakeUnwanted(Command[Reply]):
    most: int  # The scopes follow the reply.
    hold_ms: int


class Retire(Command[Reply]):
    worker: str


class Watched(TypedDict, total=False):
    elected: bool
    more: bool


class WatchArchive(Command[Watched]):
    worker: str
    lease_ms: int
    leaving: bool = False


class AttachArchive(Command[Reply]):
    before: str  # `Config.archive` as it was read,
    mark: str  # and as it is to be.
    id: str
    behind: bool  # The archive has fewer audit entries than it had.
    sequence: int  # The highest order in it,
    audit: str  # and the id of its latest audit entry.


class NoteArchived(Command[Reply]):
    mark: str
    runs: dict[str, str]  # The SHA-1 of each RunRecord as it was read.
    used: list[str]  # The keys of runs that the archive had already.
    progress: ArchiveRecord


class TakeHook(Command[Reply]):
    hold_ms: int  # The event follows the reply, if one is due.


class PostponeHook(Command[Reply]):
    event: str
    delay_ms: int
