"""Match the calls that a parent makes with those that its journal holds."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from orchestrator.errors import WorkflowDataError
from orchestrator.replay.journal import Completion, Journal, RecordedCall
from orchestrator.values.digest import digest

Listener = Callable[[Completion], None]
_Pool = dict[str, list[RecordedCall] | collections.deque[RecordedCall]]
"""Calls by key, those of one key in the order in which they were made."""


class Refusal(NamedTuple):
    """A signal that did not fit its schema."""

    reason: str
    value: str
    by: str | None


class Wait(NamedTuple):
    """What makes a timer a wait for a signal. One that `follows` another has that one's place and deadline."""

    name: str
    key: str
    endless: bool
    follows: str | None = None
    refusal: Refusal | None = None


class Child(NamedTuple):
    """What to run. `key` digests the node and the input; a child with `delay_ms` is a timer."""

    name: str
    key: str
    run_id: str | None = None
    spec: str = ""
    input: str = "null"
    queue: str | None = None
    branch: str | None = None
    sub_branch: bool = False
    delay_ms: int | None = None
    wait: Wait | None = None
    undoes: str | None = None
    alone: bool = False
    limited: bool = False


@dataclasses.dataclass(frozen=True, slots=True)
class Dispatch:
    """Record the call and, unless `child` is None because it has ended or is unwanted, see that it runs."""

    call: RecordedCall
    child: Child | None
    revive: bool = False


@dataclasses.dataclass(frozen=True, slots=True)
class Cancel:
    child: str


@dataclasses.dataclass(slots=True)
class _Pending:
    listeners: list[Listener]
    group: object | None


class Calls:
    def __init__(self, parent: str, journal: Journal) -> None:
        self.commands: list[Dispatch | Cancel] = []
        self.pending: dict[str, _Pending] = {}
        self.count = 0
        self._parent, self._journal = parent, journal
        self._recorded: _Pool = {}
        self._recorded_cancels: collections.Counter[str] = collections.Counter()
        self._inherited: _Pool = {}
        for call in journal.inherited.values():
            _push(self._inherited, call)
        self._sent: collections.Counter[str] = collections.Counter()
        self._loaded = self._loaded_cancels = 0
        self._numbers: collections.Counter[str] = collections.Counter()
        self._counts: dict[tuple[str, str], int] = {}
        self._known: set[str] = set()
        self._made: set[str] = set()
        self._named: dict[str, str] = {}
        self._results: dict[str, Completion] = {}
        self._early: dict[str, Completion] = {}
        self._kept = {done.child for done in journal.unfed if done.child in journal.inherited}
        self._resumed: dict[str, int] = {}
        self._due: list[Completion] = []
        self._groups: collections.Counter[object] = collections.Counter()

    def catch_up(self) -> None:
        """Take in the journal's new calls, except for the echo of those that were made here."""
        calls, cancels = self._journal.calls, self._journal.cancels
        for call in calls[self._loaded :]:
            self._known.add(call.child)
            if not _take(self._sent, call.child):
                _push(self._recorded, call)
        self._recorded_cancels.update(
            child for child in cancels[self._loaded_cancels :] if not _take(self._sent, f"-{child}")
        )
        self._loaded, self._loaded_cancels = len(calls), len(cancels)

    def make(self, child: Child, listener: Listener, group: object | None, lineage: str) -> str:
        """Gives the child's id. `group` joins calls whose successes matter only once they are all in.

        `lineage` names the task that calls.
        """
        if child.run_id:
            named = self._id(child.name, child.run_id)
            if named in self._named and self._named[named] != child.key:
                raise reused(child)
            if named in self._results:
                listener(self._results[named])
                return named
            if named in self.pending:
                self._leave_group(self.pending[named])
                self.pending[named].listeners.append(listener)
                return named
        call = _pop(self._recorded, child.key) or self._new(child, lineage)
        if call.named:
            self._named[call.child] = call.key
        self.count += 1
        self._made.add(call.child)
        self.pending[call.child] = _Pending([listener], group)
        if group is not None:
            self._groups[group] += 1
        if call.child in self._early:
            self._due.append(self._early.pop(call.child))
            self._due.sort(reverse=True)
        return call.child

    def _new(self, child: Child, lineage: str) -> RecordedCall:
        journal = self._journal
        while (call := _pop(self._inherited, child.key)) and call.child in self._known:
            pass
        if call is None:
            if child.run_id:
                call = RecordedCall(child.key, self._id(child.name, child.run_id), child.name, child.run_id)
            else:
                number = self._numbers[child.name] = max(self._numbers[child.name], journal.numbers[child.name]) + 1
                call = RecordedCall(child.key, self._unused_id(child.name, lineage), child.name, str(number))
            # Also if it failed: its answers and its idempotency key belong to the first input.
            if call.child in journal.inherited and journal.inherited[call.child].key != call.key:
                raise reused(child)
        self._known.add(call.child)
        self._sent[call.child] += 1
        revive = call.child in journal.revivable and call.child not in self._made
        if call.child in journal.inherited and not revive:
            self._resumed[call.child] = len(self.commands)
        self.commands.append(Dispatch(call, None if call.child in self._kept else child, revive))
        return call

    def _id(self, name: str, run_id: str) -> str:
        return digest(self._parent, name, run_id)

    def _unused_id(self, name: str, lineage: str) -> str:
        """Counted within the calling task. Idempotency keys come from ids, and if Redis loses writes and branches
        then end in another order, each branch has to get its own again.
        """
        while True:
            count = self._counts[name, lineage] = self._counts.get((name, lineage), 0) + 1
            id = digest(self._parent, name, lineage, str(self._journal.epoch), str(count))
            if id not in self._known and id not in self._journal.inherited:
                return id

    def withdraw(self, child: str, listener: Listener) -> None:
        pending = self.pending.get(child)
        if pending is None or listener not in pending.listeners:
            return
        pending.listeners.remove(listener)
        if not pending.listeners:
            self._leave_group(self.pending.pop(child))
            self._leave_at_rest(child)
            if not _take(self._recorded_cancels, child):
                self._sent[f"-{child}"] += 1
                self.commands.append(Cancel(child))

    def _leave_at_rest(self, child: str) -> None:
        """Do not revive the loser of an earlier generation's race: it could run between the pieces of a commit."""
        index = self._resumed.pop(child, len(self.commands))
        for command in self.commands[index : index + 1]:  # Unless the engine has taken the commands since.
            if isinstance(command, Dispatch) and command.call.child == child:
                self.commands[index] = Dispatch(command.call, None)

    def _leave_group(self, pending: _Pending) -> None:
        if pending.group is not None:
            _take(self._groups, pending.group)
            pending.group = None

    def next_completion(self, optional: set[str]) -> Completion | None:
        """The earliest completion whose call has been made. None if there is none, or if one comes out of turn."""
        if self._due:
            return self._due.pop()
        unfed = self._journal.unfed
        while unfed:
            child = unfed[0].child
            if child in self._made:
                return unfed.popleft()
            if child in self._journal.inherited:
                self._early[child] = unfed[0]
            elif child in self._known and child not in optional:
                return None
            unfed.popleft()
        return None

    def deliver(self, done: Completion) -> None:
        if done.child in self._named:
            self._results[done.child] = done
        if pending := self.pending.pop(done.child, None):
            self._leave_group(pending)
            for listener in pending.listeners:
                listener(done)

    def unmade(self, optional: set[str]) -> list[RecordedCall]:
        return [call for calls in self._recorded.values() for call in calls if call.child not in optional]

    def needed(self) -> int:
        """How many successes must come before the parent's code can move."""
        return min(self._groups.values()) if 0 < len(self.pending) == self._groups.total() else 1


def _take(counts: collections.Counter[Any], key: Any) -> bool:
    count = counts.pop(key, 0)
    if count > 1:
        counts[key] = count - 1
    return count > 0


def _push(pool: _Pool, call: RecordedCall) -> None:
    """Most keys have one call, for which a deque is too large."""
    calls = pool.setdefault(call.key, [])
    calls.append(call)
    if len(calls) == 2:
        pool[call.key] = collections.deque(calls)


def _pop(pool: _Pool, key: str) -> RecordedCall | None:
    calls = pool.get(key)
    if calls and len(calls) == 1:
        del pool[key]
    return calls.popleft() if isinstance(calls, collections.deque) else calls[0] if calls else None


def reused(child: Child) -> WorkflowDataError:
    return WorkflowDataError(
        f"The run_id {child.run_id!r} was already used for {child.name} with another input. "
        "Pass the same input to get the first result, or use another run_id."
    )
