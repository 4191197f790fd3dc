"""One slot's loop: claim an execution, give it its turn, commit, and go on with the parent that this wakes."""

import collections
import contextlib
import json
from collections.abc import Callable, Iterator

from orchestrator.authoring.catalog import Catalog
from orchestrator.authoring.running import packed_output
from orchestrator.errors import MissingCodeError
from orchestrator.replay.journal import Generation, Journal
from orchestrator.replay.replay import Diverged, Outcome, Raised
from orchestrator.settings import Settings
from orchestrator.store.protocol.commands import Known
from orchestrator.store.work import Lease, Slot
from orchestrator.values.sensitive import Secrets
from orchestrator.worker.answers import Answers
from orchestrator.worker.committing import commit
from orchestrator.worker.leased import LeasedInstance, dry_run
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
    """`may_exit` says that the process runs nothing else, so a hung leaf may end it.

    `exiting` tells a `SystemExit` that means to stop the process from one that a node raised.
    """

    def __init__(
        self,
        catalog: Catalog,
        settings: Settings,
        slot: Slot,
        observer: Observer | None = None,
        may_exit: bool = False,
        exiting: Callable[[], bool] = lambda: False,
    ) -> None:
        self._catalog, self._settings, self._slot = catalog, settings, slot
        self._observer, self._may_exit, self._exiting = observer or Observer(), may_exit, exiting
        self._suspended: collections.OrderedDict[tuple[str, str], LeasedInstance] = collections.OrderedDict()

    def handle(self, key: str, id: str, sent: int) -> Verdict | None:
        """Act on one message. Gives the last verdict on the execution that it names, or None if it was stale."""
        own = None
        for lease, verdict in self.turns(key, id, sent):
            own = verdict if lease.id == id else own
        return own

    def turns(self, key: str, id: str, sent: int) -> Iterator[tuple[Lease, Verdict]]:
        """Act on one message, giving each turn that took effect: the execution's, then those of woken ancestors."""
        lease = self._slot.claim(key, id, sent, self._known(key, id).get(id))
        if lease and lease.rewound:
            self.forget()
        while lease:
            with self._observer.turn(lease):
                verdict = self._turn(lease)
                took, following = self._commit(lease, verdict)
                if took:
                    self._observer.committed(lease, verdict)
            if took:
                yield lease, verdict
            lease = following

    def forget(self) -> None:
        """Drop the suspended parents. They replay from the top when they are next needed."""
        while self._suspended:
            self._suspended.popitem()[1].replay.close()

    def _known(self, key: str, *ids: str) -> dict[str, Known]:
        return {id: self._suspended[key, id].known() for id in ids if (key, id) in self._suspended}

    def _commit(self, lease: Lease, verdict: Verdict) -> tuple[bool, Lease | None]:
        if verdict.outcome == "suspend" and verdict.instance:
            self._remember(lease, verdict.instance)
        took = False
        try:
            known = self._known(lease.key, lease.id, lease.execution.get("parent", ""))
            took, following = commit(self._slot, lease, verdict, known)
        finally:
            if not took and (instance := self._suspended.pop((lease.key, lease.id), None)):
                instance.replay.close()
        return took, following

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

    def _turn(self, lease: Lease) -> Verdict:
        instance = self._suspended.pop((lease.key, lease.id), None)
        if instance and lease.warm and not lease.execution.get("overdue"):
            instance.journal.extend(self._slot.complete(lease, instance.journal.length))
            instance.host.renew(lease)
            lease.entries = []
            return self._judge(instance, instance.replay.advance(lease.execution["steps"]))
        if instance:
            instance.replay.close()
        try:
            if lease.execution.get("overdue"):
                return timed_out(instance.node if instance else self._catalog.resolve(lease.spec)[0], lease)
            return self._from_the_top(lease)
        except MissingCodeError as error:
            return missing_code(lease, error)

    def _from_the_top(self, lease: Lease) -> Verdict:
        record = lease.execution
        node = self._catalog.resolve(lease.spec)[0]
        lease.entries = self._slot.complete(lease, 0)
        journal = Journal().extend(lease.entries)
        if journal.generation and journal.generation.number == record["generation"]:
            return self._live(lease, journal, record["steps"])
        if record.get("died_after", 0) > 1000 * (node._own_timeout_() or float("inf")):
            return timed_out(node, lease)
        answers = Answers(lease)
        if refused := answers.refused():
            return Verdict("reopen", refused)
        if lapse := answers.lapse(node):
            return failure(node, lease, lapse, Secrets())
        if awaited := answers.still_awaited(node):
            return Verdict("ask", awaited)
        if not answers.reruns(node):
            return self._answers_as_output(lease, answers)
        if journal.calls:  # The next generation may take any path, so the code is held to the last one's first.
            instance, outcome = dry_run(self._catalog, self._settings, self._slot, lease, retrying=True)
            if isinstance(outcome, Diverged):
                return divergence(instance, outcome, self._slot)
        number, attempt, seen = record["generation"], record["attempt"], record.get("seen", 0)
        journal.begin(journal.next_generation(number, attempt, lease.now, answers.resume_inputs(), seen))
        return self._live(lease, journal, 0)

    def _live(self, lease: Lease, journal: Journal, steps: int) -> Verdict:
        lease.entries = []
        instance = LeasedInstance(self._catalog, self._settings, self._slot, lease, journal, steps)
        return self._judge(instance, instance.run(may_exit=self._may_exit))

    def _answers_as_output(self, lease: Lease, answers: Answers) -> Verdict:
        journal = Journal()
        journal.begin(Generation(lease.execution["generation"], lease.execution["attempt"], lease.now, {}))
        instance = LeasedInstance(self._catalog, self._settings, self._slot, lease, journal, 0)

        def body() -> None:
            instance.route = json.loads(lease.execution.get("route") or "null")
            instance.result = packed_output(instance.node, instance, answers.output(instance.secrets))

        verdict = self._judge(instance, instance.run(body))
        verdict.turn.pop("ran", None)
        return verdict

    def _judge(self, instance: LeasedInstance, outcome: Outcome) -> Verdict:
        if isinstance(outcome, Raised) and isinstance(outcome.error, SystemExit) and self._exiting():
            raise outcome.error
        verdict = judge(instance, outcome, self._settings)
        if verdict.outcome != "suspend":
            instance.replay.close()
        return verdict
