"""What a client reads. Values are in plain JSON form, and times in UTC."""

import datetime as dt
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from orchestrator.store.protocol.limiting import Priority
from orchestrator.values.display import UNDECLARED, Display

T = TypeVar("T")
Status = Literal["running", "waiting", "stuck", "completed", "failed", "cancelled"]


class _View(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Page(_View, Generic[T]):
    items: list[T]
    next: str | None
    """The cursor of the next page, if there is one."""


class Listing(Page[T], Generic[T]):
    missing: str | None = None
    """Why something may be left out, such as an archive that is out of reach."""


class Request(_View):
    id: str
    run_id: str
    flow: str
    node: str
    status: Literal["open", "answered", "expired", "closed"]
    message: str
    payload: Any
    response_schema: dict[str, Any] | None
    roles: list[str]
    policy_version: str | None
    exclude_starter: bool
    separate: str | None
    opened_at: dt.datetime
    deadline: dt.datetime | None
    reason: str | None
    """Why a validator refused the last answer."""
    answered_by: str | None


class Decision(Request):
    """A request with its answer, in which sensitive fields are masked."""

    answer: Any
    settled_at: dt.datetime | None


class SignalWait(_View):
    name: str
    key: str
    node: str
    """The path of the node that waits."""
    deadline: dt.datetime | None


class Signal(_View):
    """One that no run has taken."""

    number: int
    name: str
    key: str
    id: str | None
    value: Any
    sent_by: str | None
    sent_at: dt.datetime


class Progress(_View):
    done: int
    total: int


class RunSummary(_View):
    id: str
    flow: str
    status: Status
    started_by: str | None
    started_at: dt.datetime
    ended_at: dt.datetime | None
    executions: Progress
    open_requests: int
    starts_at: dt.datetime | None = None
    """When it was to begin, if that was not at once."""
    undoing: bool = False
    undone: int = 0
    """How many of its steps have been undone."""
    labels: dict[str, str] = {}
    """Those that it was started with."""
    archived: bool = False
    """It has left Redis, so its sensitive values are masked."""
    erased_at: dt.datetime | None = None
    priority: Priority = "normal"
    paused: bool = False


class RunInfo(RunSummary):
    output: Any
    error: str | None
    state: dict[str, Any]
    messages: list[str]
    warnings: list[str]
    requests: list[Request]
    usage: dict[str, int]
    signals: list[SignalWait] = []
    """What it waits for, oldest first."""


class Schedule(_View):
    name: str
    flow: str
    input: Any
    cron: str | None
    every: float | None
    timezone: str
    overlap: Literal["skip", "allow"]
    paused: bool
    next_at: dt.datetime | None
    set_by: str | None
    latest_run: RunSummary | None
    problem: str | None
    """Why its last due time started no run."""


class ExecutionInfo(_View):
    """One node of a run's tree. `id` is short, and `path` is the one that the node saw."""

    id: str
    name: str
    path: str
    status: Literal["queued", "running", "waiting", "retrying", "sleeping", "stuck", "completed", "failed", "cancelled"]
    attempts: int
    worker: str | None
    queue: str
    created_at: dt.datetime
    started_at: dt.datetime | None
    ended_at: dt.datetime | None
    children: int
    open_children: int
    input: Any
    output: Any
    error: str | None
    traceback: str | None
    undone: bool = False
    limit: str | None = None
    """The limit that it waits for."""
    labels: dict[str, str] = {}


class FoundExecution(ExecutionInfo):
    run_id: str
    flow: str
    node: str
    """The node's name."""
    archived: bool = False


class Story(_View):
    """All that is on record about some labels. The runs and the executions are newest first."""

    labels: dict[str, str]
    runs: list[RunSummary]
    more_runs: bool
    executions: list[FoundExecution]
    decisions: list[Decision]
    """What people were asked by those executions or below them, oldest first."""
    next: str | None
    """The cursor of older executions."""
    missing: str | None


class Outcome(_View):
    """Of retrying or cancelling one run among many."""

    run_id: str
    changed: bool
    error: str | None


class Erasure(_View):
    run_id: str
    remaining: list[str]
    """What has been kept, or is yet to go. Empty if nothing."""


class Verification(_View):
    entries: int
    link: str
    """The last entry's position and hash. A later check can show that the log still leads to it."""
    problems: list[str]
    """The first hundred. Empty if the chain holds."""
    notes: list[str]


class LogEntry(_View):
    """`subject` is an execution's id, or for the kind "request" a request's."""

    id: str
    at: dt.datetime
    kind: Literal["message", "warning", "status", "request", "retry", "loss"]
    subject: str
    text: str


class AuditEntry(_View):
    id: str
    at: dt.datetime
    action: str
    """A verb, such as start, answer, reopen, expire, cancel, retry, complete or fail. A release may add more."""
    run_id: str | None = None
    flow: str | None = None
    by: str | None
    request_id: str | None = None
    node: str | None = None
    message: str | None = None
    payload: Any = None
    answer: Any = None
    policy_version: str | None = None
    reason: str | None = None
    subject: str | None = None
    """The name of what was changed, if that is no run or request."""
    details: dict[str, Any] | None = None


class Worker(_View):
    name: str
    queues: list[str]
    slots: int
    flows: list[str]


class LimitValues(_View):
    rate: float | None
    per: float
    """Seconds."""
    concurrency: int | None

    def allows(self) -> str:
        """In words."""
        period = "a second" if self.per == 1 else "a day" if self.per == 86400 else f"in {self.per:,.12g} s"
        parts = [self.rate and f"{self.rate:,.14g} {period}", self.concurrency and f"{self.concurrency:,} at once"]
        return ", ".join(part for part in parts if isinstance(part, str)) or "any number"


class LimitInfo(LimitValues):
    """What holds now, for each key. The counts are of all keys together."""

    name: str
    paused: bool
    running: int
    waiting: int
    """Nodes under this limit that it, or another of their limits, holds up."""
    declared: LimitValues | None
    """What the code says."""
    changed: bool
    """Whether something that an operator has set holds, until the limit is reset."""


class Flow(_View):
    name: str
    description: str
    input_schema: dict[str, Any] | None
    outline: dict[str, Any]
    preview: str | None = None
    """The flow that says what this one would do with an input."""
    display: Display = UNDECLARED
    problem: str | None = None
    """Why it cannot be started."""
