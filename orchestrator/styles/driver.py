"""The parent's side of an invocation: dispatch it, apply its record, and put its question."""

import asyncio
import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import NodeTimeoutError, OrchestratorError
from orchestrator.replay.journal import Completion
from orchestrator.store.queries import request_id, run_key
from orchestrator.styles.asking import Asking
from orchestrator.styles.changes import Path, apply, overlap
from orchestrator.values.codec import pack, unpack

_RECORD = {"result", "pause", "memo", "changes", "blind", "sent"}


@dataclasses.dataclass(eq=False)
class Job:
    """One activation of a step or worker. It takes one invocation, and another for each answer."""

    node: BaseNode
    work: dict[str, Any]
    memo: dict[str, Any] | None = None
    sent: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    lapse: Exception | None = None
    """The timeout of its latest question."""


class Driver:
    error: type[OrchestratorError]
    remedy: str
    """For two invocations that changed the same value."""

    def __init__(self, instance: Instance, setup: dict[str, Any], shared: dict[str, Any]) -> None:
        self.instance, self.setup, self.shared = instance, setup, shared
        self.pending = 0
        self._missed: dict[Job, list[tuple[Path, str]]] = {}
        """For each invocation in flight, what others have changed since it was dispatched."""
        self._done: asyncio.Queue[Callable[[], None]] = asyncio.Queue()

    async def advance(self) -> None:
        """Act on the next child that ends."""
        act = await self._done.get()
        self.pending -= 1
        act()

    def call(self, node: BaseNode, value: Any, then: Callable[[Completion], None], given: bool = False) -> None:
        self.pending += 1
        child = self.instance.child(node, value, given=given)
        self.instance.replay.listen(child, lambda done: self._done.put_nowait(functools.partial(then, done)))

    def output(self, done: Completion) -> Any:
        return unpack(self.instance.open(done).output, self.instance.secrets, self.instance.catalog)

    def ask(self, name: str, question: dict[str, Any], then: Callable[[Completion], None]) -> None:
        """The child's output is the answer."""
        self.call(Asking(name=name, rerun_on_resume=bool(question["model"] and question["schema"])), question, then)

    def dispatch(self, job: Job, shared: dict[str, Any], then: Callable[[dict[str, Any]], None]) -> None:
        """`then` gets the record, with its changes applied and without what the job has sent before."""
        self._missed[job] = []
        given = {"work": job.work, "shared": shared} | {
            k: v for k, v in (("setup", self.setup), ("memo", job.memo)) if v
        }
        self.call(job.node, given, lambda done: then(self._record(job, done)))

    def answer(self, job: Job, record: dict[str, Any], then: Callable[[], None]) -> None:
        """Put the question that ended the job's invocation. `then` is called when the job can take its next."""
        pause = record["pause"]

        def answered(done: Completion) -> None:
            place, name = self.instance.place, pause["question"]["options"]["interrupt_id"]
            try:
                id = request_id(run_key(place.run), place.nonce, done.child, name)
                job.lapse, answer = None, {"id": id, "value": self.output(done)}
            except NodeTimeoutError as error:
                job.lapse, answer = error, {"expired": str(error)}
            job.memo = record["memo"] | {pause["name"]: answer}
            then()

        self.ask(job.node.name, pause["question"], answered)

    def _record(self, job: Job, done: Completion) -> dict[str, Any]:
        missed = self._missed.pop(job)
        try:
            record: dict[str, Any] = self.output(done)
        except TimeoutError as error:
            if job.lapse is None:
                raise
            raise TimeoutError(str(error)) from job.lapse  # With this cause, a retry of the run asks again.
        if not isinstance(record, dict) or record.keys() - _RECORD:
            raise self.error(
                f"{job.node.name} is a method of {self.instance.node.name}, so no stand-in can take its place."
            )
        if "lock" in record.get("pause", ()):
            # Its changes are dropped, and so what it collected. Its key, answers and children stand.
            collected = {name for name in record["memo"].keys() - (job.memo or {}).keys() if name.startswith("collect")}
            job.memo = {name: value for name, value in record["memo"].items() if name not in collected}
            return {"pause": record["pause"]}
        for change in record.get("changes", ()):
            path = change[0]
            other = next((name for theirs, name in missed if overlap(path, theirs)), None)
            if other and not any(overlap(path, blind) and len(path) >= len(blind) for blind in record.get("blind", ())):
                raise self.error(
                    f"In {self.instance.node.name}, {job.node.name} and {other} ran at the same time and both changed "
                    f"{'.'.join(map(str, path))}, so one change would be lost. {self.remedy}"
                )
            apply(self.shared, change)
            for theirs in self._missed.values():
                theirs.append((path, job.node.name))
        return record | {"sent": self._unsent(job, record.get("sent", []))}

    def _unsent(self, job: Job, sent: list[Any]) -> list[Any]:
        seen: collections.Counter[str] = collections.Counter()
        fresh = []
        for item in sent:
            seen[text := pack(item, "What was sent", code=self.instance.catalog).text] += 1
            if seen[text] > job.sent[text]:
                fresh.append(item)
        job.sent |= seen
        return fresh
