"""Get the slot back from a leaf that blocks past its timeout."""

import contextlib
import faulthandler
import signal
import threading
from collections.abc import Callable, Iterator

from orchestrator.replay.replay import Overrun

EXIT_AFTER_SECONDS = 3


@contextlib.contextmanager
def alarm(seconds: float, interruptible: Callable[[], bool], may_exit: bool) -> Iterator[None]:
    """Raise `Overrun` in the node's code. If it is deaf even to that, as C code can be, end the process.

    Only the main thread gets signals. In another, an overrun is noticed when the node returns or awaits.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    armed = True

    def ring(*_: object) -> None:
        if armed and interruptible():
            raise Overrun

    earlier = signal.signal(signal.SIGALRM, ring)
    left, _ = signal.setitimer(signal.ITIMER_REAL, seconds, 0.5)
    if may_exit:  # Its watchdog is a C thread, which needs no interpreter lock. It logs where the node hung.
        faulthandler.dump_traceback_later(seconds + EXIT_AFTER_SECONDS, exit=True, file=2)
    try:
        yield
    finally:
        armed = False
        signal.setitimer(signal.ITIMER_REAL, left)
        signal.signal(signal.SIGALRM, earlier)
        if may_exit:
            faulthandler.cancel_dump_traceback_later()
