"""An instance under a lease, through which it reads and writes the store."""

import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any

from orchestrator.authoring.catalog import Catalog
from orchestrator.authoring.instance import Instance, Place, current
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.running import run_body
from orchestrator.replay.journal import Journal
from orchestrator.replay.replay import Diverged, Outcome, Overrun, Raised, Replay
from orchestrator.settings import Settings
from orchestrator.store.protocol.commands import Known
from orchestrator.store.work import Lease, Reader, Slot
from orchestrator.values.codec import Packed
from orchestrator.worker.alarm import alarm


class LeaseHost:
    """The world as one lease sees it. With a mere `Reader` it changes nothing."""

    def __init__(self, reader: Reader, lease: Lease) -> None:
        self.reader = reader
        self.renew(lease)

    def renew(self, lease: Lease) -> None:
        self.lease, self._since = lease, time.monotonic()
        self._state: dict[str, str] | None = None

    def load_state(self) -> dict[str, str]:
        if self._state is None:
            self._state = self.reader.state(self.lease)
        return self._state

    def latest_output(self, name: str) -> str | None:
        return self.reader.latest_output(self.lease, name)

    def now_ms(self) -> int:
        return self.lease.now + round((time.monotonic() - self._since) * 1000)

    def say(self, number: int, kind: str, text: str) -> None:
        if isinstance(self.reader, Slot):
            self.reader.say(self.lease, number, kind, text)

    def cancelled(self) -> bool:
        return isinstance(self.reader, Slot) and self.reader.revoked(self.lease)


class LeasedInstance(Instance):
    node: BaseNode

    def __init__(
        self, catalog: Catalog, settings: Settings, reader: Reader, lease: Lease, journal: Journal, steps: int
    ) -> None:
        node, given, schema = catalog.resolve(lease.spec)
        self.host, self.journal, self._steps = LeaseHost(reader, lease), journal, steps
        self.begun = steps > 0
        """Whether the journal already says that this generation began."""
        record = lease.execution
        place = Place(
            run=lease.run["id"], nonce=lease.run["nonce"], id=lease.id, path=record["path"], depth=record["depth"],
            branch=record.get("branch"), input=Packed(lease.input), input_given=given, state_schema=schema,
            scopes=lease.scopes,
        )  # fmt: skip
        super().__init__(node, place, Replay(lease.id, journal, self.host, steps), catalog, settings)

    def run(
        self,
        body: Callable[[], Coroutine[Any, Any, None] | None] | None = None,
        optional: set[str] | None = None,
        may_exit: bool = False,
    ) -> Outcome:
        """From the top to the end of the journal. With `may_exit`, a leaf that is deaf to its timeout exits."""
        current.set(self)
        replay = self.replay
        if self.journal.calls and not self.node._may_be_parent_():
            return Diverged(self.journal.calls)  # It would run for real, and only then turn out to differ.
        body = body or (lambda: run_body(self.node, self))
        timeout = None if self.begun else self.node._own_timeout_()
        if timeout is None:
            outcome = replay.start(body)
        else:
            deadline = time.monotonic() + timeout  # Before the alarm is set, so a node that swallows it is late.
            try:
                with alarm(timeout, lambda: replay.interruptible, may_exit):
                    outcome = replay.start(body, deadline)
            except Overrun as error:
                outcome = Raised(error, [])
        return outcome or replay.advance(self._steps, optional)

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
        return instance, instance.run(optional=optional)
    finally:
        instance.replay.close()
