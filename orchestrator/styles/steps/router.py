"""The parent of a run of steps: a queue for each step, and the joins."""

import collections
import dataclasses
import functools
from typing import Any

from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.replay.journal import Completion
from orchestrator.styles.driver import Driver, Job
from orchestrator.styles.steps.errors import WorkflowRuntimeError
from orchestrator.styles.steps.events import Event, StopEvent
from orchestrator.styles.steps.plan import Plan, Step
from orchestrator.styles.steps.questions import answer_event

_LOCKS = ("collect_events", "edit_state")


@dataclasses.dataclass(eq=False)
class _Batch:
    """All that comes of one list that a step returned. The outermost is the whole run."""

    outer: "_Batch | None"
    gathered: dict[str, list[Event]]
    """For each step that takes a list."""
    open: int = 1


class Router(Driver):
    error = WorkflowRuntimeError
    remedy = "Give the step num_workers=1, or change shared values inside `async with ctx.store.edit_state()`."

    def __init__(
        self, instance: Instance, setup: dict[str, Any], shared: dict[str, Any], plan: Plan, nodes: dict[str, BaseNode]
    ) -> None:
        super().__init__(instance, setup, shared)
        self.plan, self.nodes = plan, nodes
        self.queues: dict[str, collections.deque[tuple[Job, _Batch]]] = {n: collections.deque() for n in plan.steps}
        self.running: collections.Counter[str] = collections.Counter()
        self.locks = {name: set(each.mentions.intersection(_LOCKS)) for name, each in plan.steps.items()}
        self.editing = False
        self.halves: dict[str, list[dict[str, Event]]] = collections.defaultdict(list)
        """For each step with several parameters, the sets of events that are not whole yet."""
        self.stop: StopEvent | None = None

    async def run(self, start: Event) -> Any:
        whole = _Batch(None, {})
        self.route({"event": start}, "START", whole)
        self.release(whole)
        while self.stop is None:
            self.launch()
            if not self.pending:
                raise self.idle()
            await self.advance()
        return self.stop.result if type(self.stop) is StopEvent else self.stop

    def route(self, sent: dict[str, Any], source: str, batch: _Batch) -> None:
        event = sent["event"]
        if self.stop is None and isinstance(event, StopEvent):
            self.stop = event
        if self.stop is not None:
            return
        if "question" in sent:
            batch.open += 1
            self.ask(source, sent["question"], functools.partial(self.answered, event, source, batch))
        for each in self.plan.consumers(type(event)):
            if sent.get("step", each.name) == each.name:
                self.offer(each, event, batch)

    def answered(self, asked: Any, source: str, batch: _Batch, done: Completion) -> None:
        kind = self.plan.answer_to(type(asked))
        if kind is None:
            raise WorkflowRuntimeError(f"In {self.plan.name}, {self.plan.unroutable(type(asked))}.")
        self.route({"event": answer_event(kind, self.output(done))}, source, batch)
        self.release(batch)

    def offer(self, step: Step, event: Event, batch: _Batch) -> None:
        if step.takes_list:
            while batch.outer and step.name not in batch.gathered:
                batch = batch.outer
            batch.gathered.setdefault(step.name, []).append(event)
            return
        halves, slots = self.halves[step.name], step.slots(type(event))
        place = next((n for n, half in enumerate(halves) if any(slot not in half for slot in slots)), len(halves))
        if place == len(halves):
            halves.append({})
        halves[place][next(slot for slot in slots if slot not in halves[place])] = event
        if len(halves[place]) == len(step.takes):
            events = halves.pop(place)
            self.enqueue(step.name, [events[slot] for slot in step.takes], batch)

    def enqueue(self, name: str, events: list[Any], batch: _Batch) -> None:
        batch.open += 1
        self.queues[name].append((Job(self.nodes[name], {"events": events}), batch))

    def release(self, batch: _Batch) -> None:
        batch.open -= 1
        if batch.open == 0:
            gathered, batch.gathered = batch.gathered, {}
            for name, events in gathered.items():
                self.enqueue(name, [events], batch.outer or batch)
            if batch.outer:
                self.release(batch.outer)

    def launch(self) -> None:
        for name, queue in self.queues.items():
            locks = self.locks[name]
            places = 1 if locks else self.plan.steps[name].options.num_workers
            while queue and self.running[name] < places and not (self.editing and "edit_state" in locks):
                job, batch = queue.popleft()
                self.running[name] += 1
                self.editing |= "edit_state" in locks
                job.work |= {"locks": sorted(locks)} if locks else {}
                collected = self.shared["collected"]
                own = {name: collected[name]} if name in collected else {}
                self.dispatch(job, self.shared | {"collected": own}, functools.partial(self.ended, job, batch))

    def ended(self, job: Job, batch: _Batch, record: dict[str, Any]) -> None:
        name = job.node.name
        self.running[name] -= 1
        self.editing &= "edit_state" not in job.work.get("locks", ())
        resume = functools.partial(self.queues[name].appendleft, (job, batch))
        if lock := record.get("pause", {}).get("lock"):
            self.locks[name].add(lock)  # A helper asked for it, so the step's own code did not show it.
            return resume()
        result = record.get("result", {})
        for sent in record["sent"] + ([result] if "event" in result else []):
            self.route(sent, name, batch)
        if "pause" in record:
            return None if self.stop else self.answer(job, record, resume)
        if "list" in result:
            batch = _Batch(batch, {join: [] for join in self.plan.joins(self.plan.steps[name])})
            for sent in result["list"]:
                self.route(sent, name, batch)
        self.release(batch)

    def idle(self) -> WorkflowRuntimeError:
        waiting = {name for name, halves in self.halves.items() if halves}
        waiting |= {name for name, buffers in self.shared["collected"].items() if any(buffers.values())}
        detail = f"{', '.join(sorted(waiting))} still waits for more events" if waiting else "a step returned None"
        return WorkflowRuntimeError(
            f"{self.plan.name} has nothing left to do or wait for, and no step gave a StopEvent: {detail}."
        )
