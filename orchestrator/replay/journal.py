"""A parent's journal, folded into what its current generation needs to know.

The journal has two kinds of entry. A *completion* says that a child or timer ended. A *note*, written by the parent,
holds what it did and saw: calls, cancellations, reads and digests of its effects.

A *generation* is one life of the parent's code. A retry, or a rerun after an answer, begins the next one, which
inherits the earlier calls and may make any of them again to get the recorded result.
"""

import collections
import dataclasses
import json
from typing import Any, NamedTuple

START = -1
"""Stands for a completion's position in the step that starts the parent."""

SAME, OWN = 0, 1
"""In place of a value that was read: as it was last read, or as this parent last wrote it."""


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Grown:
    """A value that was read, as the beginning of the one read before and then the rest. It is noted as a pair."""

    before: "str | Grown"
    kept: int
    rest: str

    def text(self, known: "tuple[Grown, str] | None") -> str:
        """`known` is an earlier one with its text, which saves going back further."""
        links: list[Grown] = []
        link: str | Grown = self
        while isinstance(link, Grown):
            if known and link is known[0]:
                link = known[1]
            else:
                links.append(link)
                link = link.before
        for grown in reversed(links):
            link = link[: grown.kept] + grown.rest
        return link


class Completion(NamedTuple):
    position: int
    child: str
    at: int
    ok: bool
    leaf: bool
    result: str


class RecordedCall(NamedTuple):
    key: str
    child: str
    name: str
    run_id: str

    @property
    def named(self) -> bool:
        return not self.run_id.isdigit()


@dataclasses.dataclass(frozen=True)
class Generation:
    number: int
    attempt: int
    at: int
    answers: dict[str, Any]
    fresh: bool = False
    void: list[int] = dataclasses.field(default_factory=list)
    seen: int = 0


Entry = tuple[str, str | None]
"""An entry's text and, for a completion, the child's result."""


class Journal:
    def __init__(self) -> None:
        self.length = 0
        self.completion_count = 0
        self.generation: Generation | None = None
        self.epoch = 0
        self.unfed: collections.deque[Completion] = collections.deque()
        self.calls: list[RecordedCall] = []
        self.inherited: dict[str, RecordedCall] = {}
        self.revivable: dict[str, Completion] = {}
        self.cancels: list[str] = []
        self.numbers: collections.Counter[str] = collections.Counter()
        self.reads: dict[tuple[int, str], str | int | Grown | None] = {}
        self.last_read: dict[str, str | None] = {}
        self._last_noted: dict[str, Any] = {}
        self.patches: set[str] = set()
        self.inherited_effects: collections.Counter[tuple[int, str]] = collections.Counter()
        self._effects: list[tuple[int, str]] = []
        self._ending: dict[str, Any] = {}
        self._acted = 0

    def extend(self, entries: list[Entry]) -> "Journal":
        for text, result in entries:
            if text[0] == "{":
                self._note(json.loads(text))
            else:
                status, child, at, children = text.split(" ")
                ok, leaf = status == "completed", children == "0"
                self.unfed.append(Completion(self.length, child, int(at), ok, leaf, result or ""))
                self.completion_count += 1
            self.length += 1
        return self

    def _note(self, note: dict[str, Any]) -> None:
        if "begin" in note:
            self.begin(Generation(**note["begin"]))
        for fields in note.get("calls", ()):
            call = RecordedCall(*fields)
            self.calls.append(call)
            self.revivable.pop(call.child, None)
            if not call.named:
                self.numbers[call.name] = max(self.numbers[call.name], int(call.run_id))
            self._acted = note["seen"]
        for position, key, value in note.get("reads", ()):
            if isinstance(value, list):
                self.last_read[key] = (self.last_read[key] or "")[: value[0]] + value[1]
                value = self._last_noted[key] = Grown(self._last_noted[key], *value)
            elif value == SAME:
                value = self._last_noted[key]
            elif value != OWN:
                self.last_read[key] = self._last_noted[key] = value
            self.reads[position, key] = value
        self.cancels += note.get("cancels", ())
        self.patches.update(note.get("patches", ()))
        self._effects += map(tuple, note.get("effects", ()))
        self._ending = note.get("end", {})

    def begin(self, generation: Generation) -> None:
        """The parent applies its own beginning before Redis hands the note back, so a repeat does nothing."""
        if self.generation and self.generation.number == generation.number:
            return
        self.generation = generation
        self.inherited |= {call.child: call for call in self.calls}
        self.inherited_effects.update(self._effects)
        self.calls, self.cancels, self._effects, self._acted = [], [], [], generation.seen
        void = set(generation.void)
        self.revivable |= {done.child: done for done in self.unfed if done.position in void}
        self.unfed = collections.deque(done for done in self.unfed if done.position not in void)
        if generation.fresh:
            self.epoch += 1
            self.inherited = {child: call for child, call in self.inherited.items() if call.named}
            self.reads, self.inherited_effects = {}, collections.Counter()

    def next_generation(self, number: int, attempt: int, now: int, answers: dict[str, Any], seen: int) -> Generation:
        """Needs a journal that has not been replayed."""
        if self.generation is None:
            return Generation(number, attempt, now, answers)
        if self._ending.get("fresh"):
            return Generation(
                number, attempt, now, answers, True, [done.position for done in self.unfed if not done.ok]
            )
        void = [done.position for done in self.repeatable()]
        return Generation(number, attempt, self.generation.at, answers, False, void, max(seen, self.generation.seen))

    def repeatable(self) -> list[Completion]:
        """What a retry does again: what ended the parent, and the failures that it made no call after."""
        if self._ending.get("asked"):
            return []
        fatal = self._ending.get("fatal", ())
        return [done for done in self.unfed if done.position in fatal or (not done.ok and done.position >= self._acted)]
