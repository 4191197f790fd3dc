"""Notice from another thread that a node holds up its process."""

import logging
import threading
import time
from collections.abc import Callable

from orchestrator.errors import OrchestratorError

logger = logging.getLogger("orchestrator")

_HAND_OVER_SECONDS = 0.05


class Lookout:
    """Calls `hand_over` in another thread with the seconds since `begin`, again and again until `end`."""

    def __init__(self, hand_over: Callable[[float], None]) -> None:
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
                    if (seconds := time.monotonic() - self._since) >= _HAND_OVER_SECONDS:
                        try:
                            self._hand_over(seconds)
                        except OrchestratorError as error:
                            logger.warning("%s", error)
