"""State as workers read and write it. What travels is what a node uses, and of a long value only its changed end."""

import collections
import hashlib
from collections.abc import Callable

from orchestrator.store.protocol import commands
from orchestrator.values.growth import LONG, head

_REMEMBERED_CHARACTERS = 16_000_000


def _described(text: str) -> commands.Head:
    data = text.encode(errors="replace")
    return {"bytes": len(data), "sha1": hashlib.sha1(data, usedforsecurity=False).hexdigest()}


class LongValues:
    """The long values that a process saw last. Each is only a guess, which Redis checks against its own."""

    def __init__(self) -> None:
        self._values: collections.OrderedDict[tuple[str, str], str] = collections.OrderedDict()
        self._size = 0

    def head(self, run: str, name: str) -> str:
        return head(self._values.get((run, name), ""))

    def note(self, run: str, name: str, text: str) -> None:
        self._size -= len(self._values.pop((run, name), ""))
        if len(text) >= LONG:
            self._values[run, name] = text
            self._size += len(text)
        while self._size > _REMEMBERED_CHARACTERS:
            self._size -= len(self._values.popitem(last=False)[1])

    def shorten(self, finished: commands.Finished) -> commands.Finished:
        """The same turn, without what Redis probably has of its writes."""
        if not (writes := finished["turn"].get("writes")):
            return finished
        whole: dict[str, str] = {}
        grown: dict[str, commands.Head] = {}
        for name, text in writes.items():
            if (kept := self.head(finished["run"], name)) and text.startswith(kept):
                grown[name] = _described(kept) | {"rest": text[len(kept) :]}
            else:
                whole[name] = text
            self.note(finished["run"], name, text)
        return {**finished, "turn": finished["turn"] | {"writes": whole, "grown": grown}} if grown else finished


class StateView:
    """A run's state under one lease. Small state is read whole at one instant, and other state key by key."""

    def __init__(
        self,
        run: str,
        read_key: Callable[[commands.ReadKey], tuple[commands.KeyRead, list[str]]],
        read_all: Callable[[], dict[str, str]],
        long_values: LongValues,
    ) -> None:
        self._run, self._read_key, self._read_all, self._long = run, read_key, read_all, long_values
        self._values: dict[str, str] = {}
        """An empty text stands for a key that is not there."""
        self._size: int | None = None
        self._whole = False
        self.mixed = True
        """Whether a worker of the first release may be about."""

    def get(self, name: str) -> str | None:
        if not self._whole and name not in self._values:
            kept = self._long.head(self._run, name)
            reply, strings = self._read_key(
                commands.ReadKey(run=self._run, name=name, head=_described(kept) if kept else None)
            )
            self._size, self.mixed = reply["size"], reply["mixed"]
            if reply.get("whole"):
                self._take_all(dict(zip(strings[::2], strings[1::2], strict=True)))
            else:
                self._values[name] = (kept if reply.get("kept") else "") + strings[0]
            self._long.note(self._run, name, self._values.get(name, ""))
        return self._values.get(name) or None

    def all(self) -> dict[str, str]:
        if not self._whole:
            self._take_all(self._read_all())
        return {name: text for name, text in self._values.items() if text}

    def _take_all(self, values: dict[str, str]) -> None:
        self._values, self._whole = values | self._values, True

    def size_past(self, limit: int, writes: dict[str, str]) -> int | None:
        """The size that `writes` would bring it to, if they grow it past `limit`."""
        if self._size is None and not self._whole:
            self.get(next(iter(writes)))
        growth = sum(len(name) + len(text) - len(self._values.get(name, "")) for name, text in writes.items())
        if not self._whole and (self._size or 0) + growth <= limit:
            return None
        before = self.all()  # Redis's count is of bytes, and misses what the first release wrote.
        size = sum(len(name) + len(text) for name, text in (before | writes).items() if text)
        grew = any(len(text) > len(before.get(name, "")) for name, text in writes.items())
        return size if grew and size > limit else None
