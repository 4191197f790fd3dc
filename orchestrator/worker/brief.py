"""Blocking leaves that have proved brief are leased many at a time. They run one after another, and share a commit."""

import logging
import threading
import time
from collections.abc import Callable

from orchestrator.errors import OrchestratorError

logger = logging.getLogger("orchestrator")

_BRIEF_SECONDS = 0.002
_TURNS_TO_PROVE = 5
_MOST_CREDIT = 50
_MOST_NODES = 16
_HAND_OVER_SECONDS = 0.05


class BriefNodes:
    """One slow turn among brief ones is put down to the machine."""

    def __init__(self) -> None:
        self.specs: dict[str, bool] = {}
        self._credit: dict[str, float] = {}

    def note(self, spec: str, seconds: float) -> None:
        credit = min(self._credit.pop(spec, 0) + 1, _MOST_CREDIT) - seconds // _BRIEF_SECONDS * 2
        if credit > 0:
            self._credit[spec] = credit
        if credit < _TURNS_TO_PROVE:
            self.specs.pop(spec, None)
        elif spec not in self.specs:
            self.specs[spec] = True
            if len(self.specs) > _MOST_NODES:
                del self.specs[next(iter(self.specs))]


class Lookout:
    """Calls `hand_over` in another thread when such a leaf takes long after all, so that it holds up no other."""

    def __init__(self, hand_over: Callable[[], None]) -> None:
        self._hand_over = hand_over
        self._since: float | None = None
        self._lock, self._wanted = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def begin(self) -> None:
        self._since = time.monotonic()
        if not self._wanted.is_set():
            self._wanted.set()
        if not self._thread:
            self._thread = threading.Thread(target=self._watch, name="orchestrator-lookout", daemon=True)
            self._thread.start()

    def end(self) -> None:
        """Once this returns, `hand_over` is not running."""
        if self._since is not None:
            with self._lock:
                self._since = None

    def _watch(self) -> None:
        while self._wanted.wait():
            time.sleep(_HAND_OVER_SECONDS)
            self._wanted.clear()
            with self._lock:
                if self._since is not None:
                    self._wanted.set()
                    if time.monotonic() - self._since >= _HAND_OVER_SECONDS:
                        try:
                            self._hand_over()
                        except OrchestratorError as error:
                            logger.warning("%s", error)
