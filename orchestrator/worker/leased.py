"""An instance under a lease, through which it reads and writes the store."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

from orchestrator.authoring.catalog import Catalog
from orchestrator.authoring.instance import Instance, Place, current
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.running import run_body
from orchestrator.client import actions
from orchestrator.replay.journal import Journal
from orchestrator.replay.recorder import Step
from orchestrator.replay.replay import Body, Diverged, Outcome, Overrun, Raised, Replay, Unwanted
from orchestrator.settings import Settings
from orchestrator.store import steps
from orchestrator.store.protocol import keys
from orchestrator.store.protocol.commands import Known
from orchestrator.store.state import StateView
from orchestrator.store.work import Holder, Lease, Reader, patiently
from orchestrator.values.codec import Packed
from orchestrator.worker.slot import Slot


class LeaseHost:
    """The store as one lease sees it. With a mere `Reader` it changes nothing."""

    def __init__(self, reader: Reader, lease: Lease, settings: Settings) -> None:
        self.reader, self._settings = reader, settings
        self.slot: Slot | None = None
        self.renew(lease)

    def renew(self, lease: Lease) -> None:
        self.lease = lease
        self._state: StateView | None = None

    @property
    def state(self) -> StateView:
        self._state = self._state or self.reader.state(self.lease)
        return self._state

    def latest_output(self, name: str) -> str | None:
        return self.reader.latest_output(self.lease, name)

    def run_input(self) -> str:
        return self.reader.field(self.lease.key, f"i{keys.ROOT}") or "null"

    def now_ms(self) -> int:
        return self.lease.now + round((time.monotonic() - self.lease.since) * 1000)

    def say(self, number: int, kind: str, text: str) -> None:
        if isinstance(self.reader, Holder):
            self.reader.say(self.lease, number, kind, text)

    def start_run(self, order: dict[str, Any]) -> None:
        if isinstance(self.reader, Holder):
            run = json.loads(self.reader.field(self.lease.key, "run") or "{}")
            people = {"by": run.get("by"), "barred": actions.starters(run)}
            patiently(lambda: actions.start(self.reader.store, self._settings, **order, **people))

    def begin_step(self, input: str | None) -> None:
        if isinstance(self.reader, Holder) and not self.reader.begin_step(self.lease, input):
            raise Unwanted

    def latest_step(self, before: int | None) -> str | None:
        below = self.lease.execution["undoes_below"]
        found = patiently(lambda: steps.latest(self.reader.store, self.lease.key, below, before))
        return found and f"{found[0]} {found[1]}"

    def step(self, id: str) -> Step:
        record, spec, input, output = patiently(lambda: steps.read(self.reader.store, self.lease.key, id))
        return Step(id, record["path"], spec, input, output)

    def cancelled(self) -> bool:
        return self.slot is not None and self.slot.revoked_at is not None


class LeasedInstance(Instance):
    node: BaseNode

    def __init__(
        self, catalog: Catalog, settings: Settings, reader: Reader, lease: Lease, journal: Journal, steps: int
    ) -> None:
        node, given, schema = catalog.resolve(lease.spec)
        self.host, self.journal, self._steps = LeaseHost(reader, lease, settings), journal, steps
        self.begun = steps > 0
        """Whether the journal already says that this generation began."""
        record = lease.execution
        place = Place(
            run=lease.run["id"], nonce=lease.run["nonce"], id=lease.id, path=record["path"], depth=record["depth"],
            branch=record.get("branch"), input=Packed(lease.input), input_given=given, state_schema=schema,
            flow=lease.run["flow"], spec=lease.spec, session_id=lease.run.get("session_id"),
            user_id=lease.run.get("user_id"), scopes=lease.scopes,
        )  # fmt: skip
        super().__init__(node, place, Replay(lease.id, journal, self.host, steps), catalog, settings)

    def run(self, slot: Slot | None, body: Body | None = None, optional: set[str] | None = None) -> Outcome:
        """From the top to the end of the journal. Without a slot, nothing interrupts it."""
        if self.journal.calls and not self.node._may_be_parent_():
            return Diverged(self.journal.calls)  # It would run for real, and only then turn out to differ.
        replay, start = self.replay, body or (lambda: run_body(self.node, self))
        timeout = None if self.begun else self.node._own_timeout_()

        def work() -> Outcome:
            outcome = replay.start(start, lambda: slot.deadline if slot is not None and timeout else None)
            return outcome or replay.advance(self._steps, optional)

        if slot is not None and self.node._in_thread_() and slot.process.in_flight > 1:
            return self._in_slot(slot, timeout, lambda: slot.in_thread(work))
        return self._in_slot(slot, timeout, work)

    def goes_on_under(self, lease: Lease) -> bool:
        """Whether this suspended parent is the one that `lease` is for, with nothing but new entries to read."""
        length = self.journal.length
        return (
            not self.replay.closed
            and self.known() == lease.known(length)
            and length <= lease.execution.get("journal", 0)
        )

    def go_on(self, slot: Slot, lease: Lease) -> Outcome:
        self.host.renew(lease)
        return self._in_slot(slot, None, lambda: self.replay.advance(lease.execution["steps"]))

    def _in_slot(self, slot: Slot | None, timeout: float | None, work: Callable[[], Outcome]) -> Outcome:
        current.set(self)
        if slot is None:
            return work()
        self.host.slot, lease = slot, self.host.lease
        if timeout is None and "deadline" in lease.execution:
            timeout = (lease.execution["deadline"] - self.host.now_ms()) / 1000
        try:
            try:
                slot.halt = self.replay.halt
                if timeout is not None:
                    slot.set_deadline(time.monotonic() + timeout)
                outcome = work()
            finally:
                slot.halt = None
        except (Overrun, Unwanted) as error:
            outcome = Raised(error, [])
        finally:
            slot.set_deadline(None)
        # Code that is cut short leaves calls unmade, which is no divergence.
        cut_short = self.replay.error if isinstance(outcome, Diverged) else None
        return Raised(cut_short, []) if isinstance(cut_short, Overrun | Unwanted) else outcome

    def begin(self) -> None:
        host = self.host
        if not self.begun and isinstance(host.reader, Holder) and not host.reader.keeps_to_rates(host.lease):
            raise Unwanted
        super().begin()

    def label(self, labels: dict[str, str]) -> None:
        super().label(labels)
        host = self.host
        if host.lease.execution.get("losses") and isinstance(host.reader, Holder):
            host.reader.label(host.lease, self.labels)  # Its process has died before, and may again.

    def known(self) -> Known:
        return self.host.lease.known(self.journal.length)


def dry_run(
    catalog: Catalog, settings: Settings, reader: Reader, lease: Lease, retrying: bool
) -> tuple[LeasedInstance, Outcome]:
    """Replay the journal's last generation, recording nothing. A retry need not call a failed leaf as it did before."""
    journal = Journal().extend(lease.entries)
    optional = {done.child for done in journal.repeatable() if done.leaf and not done.ok} if retrying else None
    instance = LeasedInstance(catalog, settings, Reader(reader.store), lease, journal, sys.maxsize)
    try:
        return instance, instance.run(None, optional=optional)
    finally:
        instance.replay.close()
