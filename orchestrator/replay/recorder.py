"""What a parent reads from and does to the world, made exact on replay."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from orchestrator.replay.journal import OWN, SAME, START, Grown, Journal
from orchestrator.values.codec import first_form
from orchestrator.values.digest import digest, dumps
from orchestrator.values.growth import head


class StoredState(Protocol):
    mixed: bool
    """Whether a worker that cannot read a `Grown` value may be about."""

    def get(self, name: str) -> str | None: ...
    def all(self) -> dict[str, str]: ...


class Step(NamedTuple):
    """An execution that is to be undone. It has an `output` if it finished."""

    id: str
    path: str
    spec: str
    input: str
    output: str | None


class Host(Protocol):
    """The engine's side. A dry run gives one that changes nothing."""

    @property
    def state(self) -> StoredState: ...
    def latest_output(self, name: str) -> str | None: ...
    def run_input(self) -> str: ...
    def now_ms(self) -> int: ...
    def say(self, number: int, kind: str, text: str) -> None: ...
    def cancelled(self) -> bool: ...
    def start_run(self, order: dict[str, Any]) -> None: ...
    def begin_step(self, input: str | None) -> None: ...
    def latest_step(self, before: int | None) -> str | None: ...
    def step(self, id: str) -> Step: ...


@dataclasses.dataclass
class Effects:
    """What has to commit with the next call, or with the result."""

    writes: dict[str, str] = dataclasses.field(default_factory=dict)
    """An empty text deletes its key."""
    said: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    usage: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    note: dict[str, list[Any]] = dataclasses.field(default_factory=lambda: collections.defaultdict(list))


class Recorder:
    """A *step* is all that the parent does in answer to one completion. Each read is recorded under its step."""

    def __init__(self, journal: Journal, host: Host) -> None:
        self.host = host
        self.effects = Effects()
        self.position = START
        self.replaying = False
        self._journal = journal
        self._seen: dict[str, str | None] = {}
        self._unsaved: dict[str, str] = {}
        self._own: dict[str, str | None] = {}
        self._expanded: dict[str, tuple[Grown, str]] = {}
        self._noted: dict[str, str | None] = {}
        self._patches: dict[str, bool] = {}
        self._said = 0

    def begin_step(self, position: int, replaying: bool) -> None:
        self.position, self.replaying = position, replaying
        self._seen = {}

    def take_effects(self) -> Effects:
        effects, self.effects, self._noted = self.effects, Effects(), {}
        return effects

    def recorded(self, key: str, read: Callable[[], str | None]) -> str | None:
        if key in self._seen:
            return self._seen[key]
        value = self._journal.reads.get((self.position, key), OWN)
        if value == OWN and (self.position, key) in self._journal.reads and key in self._own:
            value = self._own[key]
        elif value == OWN:
            value = read()
            self.effects.note["reads"].append([self.position, key, self._shortened(key, value)])
        elif isinstance(value, Grown):
            self._expanded[key] = value, value.text(self._expanded.get(key))
            value = self._expanded[key][1]
        assert not isinstance(value, int | Grown)
        self._seen[key] = value
        return value

    def _shortened(self, key: str, value: str | None) -> str | int | list[Any] | None:
        if key in self._own and self._own[key] == value:
            return OWN
        last = self._noted if key in self._noted else self._journal.last_read
        same, kept = key in last and last[key] == value, head(last.get(key) or "")
        self._noted[key] = value
        if same:
            return SAME
        if kept and value and value.startswith(kept) and not self.host.state.mixed:
            return [len(kept), value[len(kept) :]]
        return value

    def read(self, key: str) -> str | None:
        writes = self.effects.writes
        return self.recorded(f"={key}", lambda: writes[key] or None if key in writes else self.host.state.get(key))

    def keys(self) -> list[str]:
        listed = self.recorded("keys", lambda: "\x1f".join(sorted({*self.host.state.all(), *self.effects.writes})))
        return sorted({*(listed.split("\x1f") if listed else ()), *(key[1:] for key in self._own)})

    def write(self, key: str, value: str | None) -> None:
        """None deletes it, though `keys` may still list it."""
        self._seen[f"={key}"] = self._own[f"={key}"] = value
        self._unsaved[key] = value or ""

    def save_writes(self) -> None:
        """From here on the writes so far survive a failure."""
        for key, value in self._unsaved.items():
            if self._first_time("write", key, first_form(value)):
                self.effects.writes[key] = value
        self._unsaved.clear()

    def say(self, kind: str, text: str, at_once: bool) -> None:
        if not self._first_time(kind, text):
            return
        if at_once:
            self._said += 1
            self.host.say(self._said, kind, text)
        else:
            self.effects.said.append((kind, text))

    def count(self, usage: dict[str, int]) -> None:
        if self._first_time("usage", dumps(usage)):
            self.effects.usage.update(usage)

    def _first_time(self, *effect: str) -> bool:
        """Neither this generation nor, in the same step, an earlier one has had the effect."""
        if self.replaying:
            return False
        mark = (self.position, digest(*effect))
        if self._journal.inherited_effects[mark] > 0:
            self._journal.inherited_effects[mark] -= 1
            return False
        self.effects.note["effects"].append(mark)
        return True

    def patched(self, name: str) -> bool:
        if name not in self._patches:
            generation = self._journal.generation
            inherits = generation is not None and not generation.fresh and bool(self._journal.inherited)
            old_step = self.replaying or bool(generation and inherits and self.position < generation.seen)
            self._patches[name] = name in self._journal.patches or not old_step
            if not old_step:
                self.effects.note["patches"].append(name)
        return self._patches[name]

    def unknown_patches(self) -> set[str]:
        return self._journal.patches - self._patches.keys()
