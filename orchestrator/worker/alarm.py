"""Get the process back from code that blocks."""

import faulthandler
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

EXIT_AFTER_SECONDS = 3


class Alarm:
    """Calls `ring`, which may raise, in whatever code is running at a deadline.

    Only the main thread gets signals. In another, an overrun is noticed when the node returns or awaits.
    """

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._earlier: tuple[Any, float] | None = None
        self._exits = False

    def set(self, deadline: float, may_exit: bool) -> None:
        """With `may_exit`, code that is deaf even to a signal, as C code can be, ends the process."""
        if threading.current_thread() is not threading.main_thread():
            return
        self.clear()
        seconds = max(deadline - time.monotonic(), 0.05)
        handler = signal.signal(signal.SIGALRM, lambda *_: self._ring())
        self._earlier, self._exits = (handler, signal.setitimer(signal.ITIMER_REAL, seconds, 0.5)[0]), may_exit
        if may_exit:  # Its watchdog is a C thread, which needs no interpreter lock. It logs where the node hung.
            faulthandler.dump_traceback_later(seconds + EXIT_AFTER_SECONDS, exit=True, file=2)

    def clear(self) -> None:
        if self._earlier:
            (handler, left), self._earlier = self._earlier, None
            signal.setitimer(signal.ITIMER_REAL, left)
            signal.signal(signal.SIGALRM, handler)
            if self._exits:
                faulthandler.cancel_dump_traceback_later()
