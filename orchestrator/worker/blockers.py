"""Find the `async` nodes that block the event loop, and so hold up all else in their process."""

import collections
import logging

logger = logging.getLogger("orchestrator")

LONG_SECONDS = 0.1
_STRIKES = 3
_AT_ONCE_SECONDS = 0.5
_TURNS_TO_CLEAR = 20
"""A process may also stand still for reasons of the machine's, so the mark does not outlast the blocking."""


class Blockers:
    def __init__(self) -> None:
        self._strikes: collections.Counter[str] = collections.Counter()
        self._marked: dict[str, int] = {}

    def __contains__(self, node: str) -> bool:
        return node in self._marked

    def note(self, node: str, longest: float) -> None:
        """`longest` is the most seconds that one of its turns went without awaiting."""
        if longest < LONG_SECONDS:
            self._strikes.pop(node, None)
            if (left := self._marked.pop(node, 0)) > 1:
                self._marked[node] = left - 1
            return
        self._strikes[node] += 1
        if node not in self._marked and longest < _AT_ONCE_SECONDS and self._strikes[node] < _STRIKES:
            return
        if node not in self._marked:
            logger.warning(
                "%s blocked the event loop for %.1f s, so it gets a process to itself from here on. Await its slow "
                "calls, or make it a plain function with threaded=True.",
                node,
                longest,
            )
        self._marked[node] = _TURNS_TO_CLEAR
