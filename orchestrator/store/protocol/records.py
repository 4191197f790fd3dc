"""The stored records, which are JSON. Times are milliseconds on Redis's clock. A count of 0 or a false flag is absent.

Workers of an earlier release keep fields that they do not know, so a record may gain fields but never lose one.
"""

from typing import Literal, TypedDict


class RunRecord(TypedDict, total=False):
    id: str
    flow: str
    nonce: str  # Tells it from an earlier run of the same id.
    digest: str  # Of its input.
    status: str
    error: str  # Why it is stuck.
    stuck: list[str]  # The executions that are.
    created: int
    ended: int
    order: int  # Its place in the indexes.
    session: str  # The scope of its plain state,
    user: str  # and that of `user:` keys.
    session_id: str  # What those two were made from, as it was given.
    user_id: str
    by: str
    starter: str  # Whom `exclude_starter` bars, in the form in which names are compared. Mostly it is `by`.
    other_starters: list[str]  # It bars these too, as when one sets a schedule and another triggers it.
    unstuck: bool  # The arrival of code has retried it, and nobody has since.
    shed: bool  # Its large values were dropped.
    seeded: bool  # It was started with state.
    retried: str  # The nonce of the latest retry.
    total: int  # Executions, timers aside;
    finished: int  # those that have ended;
    active: int  # those whose status is active;
    reaping: int  # and those whose children are being cancelled.
    requests: int  # Open ones.
    waits: int  # For signals.
    starts_at: int
    undoing: int  # Executions below which steps are still to be undone.
    undone: int  # Steps.
    failed_undoers: int
    undo_error: str  # The first of their errors since the latest retry.
    cancelling: bool  # It is cancelled once all is undone.
    held_back: bool  # It has been warned that a step waits for the first release's workers to leave.
    sent: dict[str, int]  # For each queue, the messages that are out,
    backlog: dict[str, int]  # and those that are not yet.
    turn: int  # Orders its backlog and its gates.
    batch: str  # The execution with the most children,
    widest: int  # and their number.
    cursor: str  # The id of its log's last entry.
    notes: int  # Messages and warnings in the log.
    hooks: int  # Webhook events so far.
    usage: dict[str, int]
    artifacts: bool
    labels: dict[str, str]
    labelled: int  # Executions that have labels.
    erased: int  # When. It then has only what says who started it, and how it ended,
    shared: list[str]  # and the scopes of state that other runs could see, which were kept.
    priority: Literal["high", "low"]
    paused: int  # Since when.
    paused_for: int  # Its earlier pauses, together.
    locks: bool  # One of its parents has held a permit.
    stopping: dict[str, bool]  # Since then, the leaves that were running when they were cancelled.


class ExecutionRecord(TypedDict, total=False):
    name: str
    path: str
    parent: str
    depth: int
    branch: str
    spec: str  # The digest under which the run's hash says what node it is.
    queue: str
    delay: int  # Makes it a timer.
    mailbox: str  # Makes a timer a wait for a signal,
    rank: int  # with this place among the waits
    due: int  # and this deadline, if it has one.
    step: Literal["begun", "undone"]  # It has an `undo`, and its body began.
    acting: bool  # Such a body may still be running.
    listed: int  # The steps below it, in all;
    to_undo: int  # those not yet undone;
    restless: int  # and the acting steps and unfinished undoers below it.
    undoing: bool  # It has ended, and its parent hears of that once the steps below it are undone.
    undone: bool  # To begin it again would build on undone work.
    undoes: str  # The step, if it is an undo.
    undoes_below: str  # The execution, if it is an undoer.
    status: str
    load: str
    created: int
    started: int
    ended: int
    generation: int
    attempt: int
    retries: int
    revived: bool  # It had failed, and was called again.
    sent: bool  # Its message is out.
    sends: int
    gate: str  # Its entry in the run's gate, while it is held.
    alone: bool  # It blocks, so it needs a pool process to itself.
    token: str  # "worker slot 0", while it is running.
    worker: str
    leased: int
    said: int  # Messages that this attempt has published.
    losses: int  # Leases lost in a row.
    died_after: int  # How long it had run when its process was seen to die.
    refused: dict[str, bool]  # The versions of the code that lack it, or else their workers.
    refused_since: int
    cancelled: bool  # A running leaf that is no longer wanted.
    interrupt: bool  # It was, even if it has been called again since.
    needs: str  # "bucket=cost" for each of its limits, with spaces between.
    ticket: int  # Its place among those that wait for them,
    turn: int  # and in its run's backlog.
    waits: str  # Its group, while it is among the waiters;
    queued_first: int  # and when it was queued as the first of them.
    unfit: str  # Why no wait could help. Its turn is to fail with this.
    permit: int  # It holds one. The generation whose cost has been counted, or 0.
    stamp: str  # What that is counted under, until the turn has said when the body began.
    stamps: int
    begin_within: int  # Under a rate, until its first turn ends: how long after the lease the body may just begin.
    paused_for: int  # How much of its run's pauses its deadline allows for.
    time_left: int  # Of a parent's timeout,
    deadline: int  # which ends then while it runs,
    overdue: bool  # or has passed.
    requests: list[str]  # All that it has opened;
    asked: list[str]  # those that it waits for;
    used: int  # and how many answers it has seen and keeps.
    woken: bool  # One that it meant to close had been answered.
    closing: int  # The number of the next to close, in a round of reaping.
    route: str  # What it gave with its questions.
    labels: dict[str, str]
    order: int  # Its place in their index.
    children: int  # The rest is a parent's. Its children, in all;
    open: int  # those that have not ended;
    busy: int  # those of each load;
    parked: int
    held: int  # and those at its gate.
    limit: int  # How many may be busy.
    wide: bool  # It has called very many at once.
    reap: int  # The number of the next child to cancel.
    journal: int  # Entries, in all;
    seen: int  # those that it has read;
    completions: int  # and those that are results.
    last_failure: int  # The position of the latest failure among them.
    steps: int  # Committed in this generation.
    need: int  # Successes until its code can move.


class RequestRecord(TypedDict, total=False):
    id: str  # Not stored.
    execution: str
    name: str  # Its interrupt id, as JSON.
    body: str  # JSON that only Python reads: message, payload and schema.
    shown: str  # What the audit log keeps of that.
    roles: list[str]
    timeout: int
    default: str
    shown_default: str
    exclude_starter: bool
    separate: str
    together: bool  # One of very many, all of which its execution needs before it acts.
    status: Literal["open", "answered", "expired", "closed"]
    order: int  # Its place in the indexes. Each opening has its own.
    opened: int
    deadline: int
    settled: int
    answer: str
    by: str
    who: str  # `by`, in the form in which names are compared.
    person: str  # The field of the run's hash that this answer holds under `separate`.
    reason: str  # Why a validator refused the last answer,
    refused: str  # what that was,
    refused_who: str  # and whose.


class NotifiedRecord(TypedDict, total=False):
    after: int  # The requests up to this order have been told of,
    runs: dict[str, int]  # and those of these runs up to a later one.
    retry_at: int  # After a failure,
    delay: int  # which was so long before.


class SignalRecord(TypedDict, total=False):
    number: int
    mailbox: str
    name: str
    key: str
    id: str
    by: str
    at: int
    entry: str  # The audit entry of its sending, if that names no run. It is erased with the run that receives it.


class ScheduleRecord(TypedDict, total=False):
    name: str
    flow: str
    digest: str  # Of its input.
    timing: str  # JSON that only Python reads.
    overlap: Literal["skip", "allow"]
    next: int  # Absent while it is paused.
    revision: int  # Changes when a person changes it.
    by: str  # Who chose its flow and input.
    latest: str  # The key of its latest run,
    latest_id: str  # and that run's id.
    problem: str  # Why its last due time started no run.


class AuditRecord(TypedDict, total=False):
    action: str
    at: str
    run_id: str
    flow: str
    by: str  # Empty if nobody is named.
    detail: str  # A JSON object.


class ArchiveRecord(TypedDict, total=False):
    """A hash of text."""

    id: str  # Of the archive that is copied to.
    worker: str  # The one that copies,
    expiry: str  # until then.
    problem: str  # Why the latest attempt failed.
    scanned: str  # Runs that had ended by then have been looked at.
    audit: str  # The id of the last audit entry that has been copied.
    position: str  # How long the chain then was,
    link: str  # and a position and hash that it must still have.
    recalled: str  # How far the archive's run ids have been put into `Keys.used`.
    partial: str  # The archive may have runs that Redis does not,
    trimmed: str  # and audit entries up to this id.


class LimitRule(TypedDict, total=False):
    rate: float
    per_ms: int
    concurrency: int
    paused: bool


class LimitRecord(TypedDict, total=False):
    declared: LimitRule  # The strictest that live workers declare, or else the latest.
    set: LimitRule  # What an operator has changed.
    announced: bool  # A live worker has it at the top level of its code;
    retired: bool  # or one had, and none has now.


class WorkerRecord(TypedDict, total=False):
    name: str
    queues: list[str]
    slots: int
    flows: list[str]
    ready: bool
    webhook: bool
    archive: bool
    version: str  # Of this library. The first release does not say.
    code: str  # The same for workers that run the same flows.
    retention_ms: int
    replicas: int
    settings: dict[str, str]  # Only to be shown, where workers differ.
    limits: dict[str, LimitRule]


class Config(TypedDict, total=False):
    """A hash of text. It also has "slots QUEUE", and "claimed QUEUE": when the latest claimed message was sent."""

    format: str
    skew: str  # How far a test has moved the clock on.
    watched: str  # The time of the latest heartbeat.
    grace: str  # No lease is ended before this.
    replicas: str  # The highest ORCHESTRATOR_REPLICAS among the live workers, which every caller obeys.
    waited: str  # Written so that WAIT has something to wait for.
    direct: str  # The broker is this Redis.
    webhook: str  # A worker delivers webhooks.
    archive: str  # Nothing expires before it is archived. A new value makes every copy out of date.
    sharing: str  # The workers have been counted, and all know the lines.
    mixed: str  # A worker of the first release is alive.
