"""A slot's work: claim an execution, give it its turn, commit, and go on with the parent that this wakes."""

import collections
import contextlib
import contextvars
import decimal
import json
from collections.abc import Callable, Iterator

from orchestrator.authoring.catalog import Catalog
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.running import packed_output
from orchestrator.errors import MissingCodeError, UnavailableError
from orchestrator.replay.journal import Generation, Journal
from orchestrator.replay.replay import Diverged, Interrupted, Outcome, Overrun, Raised, Unwanted
from orchestrator.settings import Settings
from orchestrator.store.protocol.commands import Known
from orchestrator.store.protocol.statuses import ALONE_AFTER_LOSSES
from orchestrator.store.work import Lease, patiently
from orchestrator.values.sensitive import Secrets
from orchestrator.worker import needs
from orchestrator.worker.answers import Answers
from orchestrator.worker.committing import commit
from orchestrator.worker.django_connections import SharedThread
from orchestrator.worker.leased import LeasedInstance, dry_run
from orchestrator.worker.slot import Slot
from orchestrator.worker.slots import Slots
from orchestrator.worker.verdict import Verdict, divergence, failure, judge, missing_code, timed_out

_CALLS_IN_MEMORY = 150_000


class Observer:
    """Sees every turn. This one does nothing with it."""

    def turn(self, lease: Lease) -> contextlib.AbstractContextManager[object]:
        """Surrounds the turn and its commit."""
        return contextlib.nullcontext()

    def committed(self, lease: Lease, verdict: Verdict) -> None:
        """Called once Redis has taken the verdict."""


class Executor:
    """`exiting` tells a `SystemExit` that means to stop the process from one that a node raised."""

    def __init__(
        self,
        catalog: Catalog,
        settings: Settings,
        slots: Slots,
        observer: Observer,
        exiting: Callable[[], bool] = lambda: False,
    ) -> None:
        self._catalog, self._settings, self._slots, self._holder = catalog, settings, slots, slots.holder
        self._observer, self._exiting = observer, exiting
        self._suspended: collections.OrderedDict[tuple[str, str], LeasedInstance] = collections.OrderedDict()
        self._missteps = 0
        self._django = SharedThread()

    def claim(self, slot: Slot, key: str, id: str, sent: int, stopping: object = False) -> None:
        """Waits for a Redis that is away or full, until `stopping` turns true."""
        known = self._known(key, id).get(id)
        with contextlib.suppress(UnavailableError):
            self._slots.hold(slot, patiently(lambda: self._holder.claim(key, id, sent, known), stopping))

    def turns(self, slot: Slot) -> Iterator[tuple[Lease, Verdict | None]]:
        """Run what the slot holds, then the ancestors that this wakes. A turn that took no effect has no verdict."""
        try:
            while lease := slot.lease:
                yield lease, contextvars.copy_context().run(self._take_turn, slot, lease)
        except Exception:
            if slot.lease:
                self._holder.give_up(slot.lease)
            raise
        finally:
            self._slots.hold(slot, None)

    def forget(self) -> None:
        """Drop the suspended parents. They replay from the top when they are next needed."""
        while self._suspended:
            self._suspended.popitem()[1].replay.close()

    def _known(self, key: str, id: str) -> dict[str, Known]:
        return {id: self._suspended[key, id].known()} if (key, id) in self._suspended else {}

    def _take_turn(self, slot: Slot, lease: Lease) -> Verdict | None:
        """Call in a context of its own, so that what a node sets there reaches no other."""
        decimal.setcontext(decimal.getcontext().copy())
        with self._observer.turn(lease), self._django.turn():
            try:
                verdict = self._turn(slot, lease)
            finally:
                slot.end_turn()
            suspended = verdict.instance if verdict.outcome == "suspend" else None
            known = self._known(lease.key, lease.execution.get("parent", ""))
            took = False
            try:
                took = commit(self._slots, slot, verdict, known | ({lease.id: suspended.known()} if suspended else {}))
            finally:
                self._forget_if_out_of_step()
                if suspended and took:
                    self._remember(lease, suspended)
                elif suspended:
                    suspended.replay.close()
            if took:
                self._observer.committed(lease, verdict)
        return verdict if took else None

    def _forget_if_out_of_step(self) -> None:
        """If Redis has lost writes, the parents in memory may be ahead of their journals."""
        if self._missteps != self._holder.missteps:
            self._missteps = self._holder.missteps
            self.forget()

    def _remember(self, lease: Lease, instance: LeasedInstance) -> None:
        suspended = self._suspended
        suspended[lease.key, lease.id] = instance
        while len(suspended) > self._settings.replay_cache:
            suspended.popitem(last=False)[1].replay.close()
        if instance.replay.calls.count > 1000:
            held = sum(other.replay.calls.count for other in suspended.values())
            while held > _CALLS_IN_MEMORY and len(suspended) > 1:
                evicted = suspended.popitem(last=False)[1].replay
                held -= evicted.calls.count
                evicted.close()

    def _turn(self, slot: Slot, lease: Lease) -> Verdict:
        self._forget_if_out_of_step()
        instance, record = self._suspended.pop((lease.key, lease.id), None), lease.execution
        if instance and not instance.goes_on_under(lease):
            instance.replay.close()
            instance = None
        if not instance and not self._holder.fill(lease):
            return Verdict("interrupted")
        self._holder.read_requests(lease)
        try:
            node = instance.node if instance else self._catalog.resolve(lease.spec)[0]
            suspect = record.get("losses", 0) >= ALONE_AFTER_LOSSES
            if slot.may_run(node.name, node._blocks_(), suspect) and not record.get("overdue"):
                return self._go_on(slot, lease, instance) if instance else self._from_the_top(slot, lease, node)
        except MissingCodeError as error:
            return missing_code(lease, error)
        if instance:
            instance.replay.close()
        return timed_out(node, lease) if record.get("overdue") else Verdict("apart")

    def _go_on(self, slot: Slot, lease: Lease, instance: LeasedInstance) -> Verdict:
        instance.journal.extend(self._holder.complete(lease, instance.journal.length))
        lease.entries = []
        return self._judge(slot, instance, instance.go_on(slot, lease))

    def _from_the_top(self, slot: Slot, lease: Lease, node: BaseNode) -> Verdict:
        record = lease.execution
        lease.entries = self._holder.complete(lease, 0)
        journal = Journal().extend(lease.entries)
        if journal.generation and journal.generation.number == record["generation"]:
            return self._live(slot, lease, journal, record["steps"])
        if record.get("died_after", 0) > 1000 * (node._own_timeout_() or float("inf")):
            return timed_out(node, lease)
        if (node.limits or "unfit" in record) and (
            held_back := needs.unmet(node, lease, Secrets(self._catalog.sensitive))
        ):
            return held_back
        answers = Answers(lease)
        if refused := answers.refused():
            return Verdict("reopen", refused)
        if lapse := answers.lapse(node):
            return failure(node, lease, lapse, Secrets())
        if awaited := answers.still_awaited(node):
            return Verdict("ask", awaited)
        if not answers.reruns(node):
            return self._answers_as_output(slot, lease, answers)
        if journal.calls:  # The next generation may take any path, so the code is held to the last one's first.
            instance, outcome = dry_run(self._catalog, self._settings, self._holder, lease, retrying=True)
            if isinstance(outcome, Diverged):
                return divergence(instance, outcome, self._holder)
        number, attempt, seen = record["generation"], record["attempt"], record.get("seen", 0)
        journal.begin(journal.next_generation(number, attempt, lease.now, answers.resume_inputs(), seen))
        return self._live(slot, lease, journal, 0)

    def _live(self, slot: Slot, lease: Lease, journal: Journal, steps: int) -> Verdict:
        lease.entries = []
        instance = LeasedInstance(self._catalog, self._settings, self._holder, lease, journal, steps)
        return self._judge(slot, instance, instance.run(slot))

    def _answers_as_output(self, slot: Slot, lease: Lease, answers: Answers) -> Verdict:
        journal = Journal()
        journal.begin(Generation(lease.execution["generation"], lease.execution["attempt"], lease.now, {}))
        instance = LeasedInstance(self._catalog, self._settings, self._holder, lease, journal, 0)

        def body() -> None:
            instance.route = json.loads(lease.execution.get("route") or "null")
            instance.result = packed_output(instance.node, instance, answers.output(instance.secrets))

        verdict = self._judge(slot, instance, instance.run(slot, body))
        verdict.turn.pop("ran", None)
        return verdict

    def _judge(self, slot: Slot, instance: LeasedInstance, outcome: Outcome) -> Verdict:
        error = outcome.error if isinstance(outcome, Raised) else None
        if isinstance(error, SystemExit) and self._exiting():
            raise error
        self._slots.spent |= isinstance(error, MemoryError)
        if not instance.replay.is_parent:
            slot.note_time(instance.node.name, instance.host.lease.execution["spec"], instance.node._blocks_())
        if isinstance(error, Overrun) and instance.replay.is_parent:
            # It may have stopped anywhere, so nothing of the turn is kept.
            verdict = timed_out(instance.node, instance.host.lease)
            verdict.turn["cancel_children"] = True
        else:
            verdict = judge(instance, Interrupted() if isinstance(error, Unwanted) else outcome, self._settings)
        if instance.new_labels and verdict.outcome not in ("stuck", "hand_back"):
            verdict.turn["labels"], instance.new_labels = instance.new_labels, {}
        if "needs" in instance.host.lease.execution:
            verdict.turn |= needs.report(instance.began, error)
        if verdict.outcome != "suspend":
            instance.replay.close()
        return verdict
