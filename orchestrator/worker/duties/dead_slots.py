"""Name a worker's slots, and find those that Redis wrongly takes to be at work."""

import os
import threading
import time

from orchestrator.store.upkeep import Upkeep
from orchestrator.worker.flags import BusyThreads

_IDLE_SECONDS = 1


def this_slot_name() -> str:
    return f"{os.getpid()}:{threading.get_native_id()}"


class SlotWatch:
    def __init__(self, upkeep: Upkeep, busy: BusyThreads) -> None:
        self._upkeep, self._busy = upkeep, busy
        self._idle_since: dict[str, float] = {}

    def check(self, held: dict[str, str]) -> None:
        """A slot holds work while idle only if Redis has lost its last writes, as in a failover."""
        now, idle_since = time.monotonic(), {}
        for slot, holding in held.items():
            process, thread = map(int, slot.split(":"))
            if not _alive(process):
                self._upkeep.slot_died(slot)
            elif thread not in self._busy:
                idle_since[holding] = self._idle_since.get(holding, now)
                if now - idle_since[holding] > _IDLE_SECONDS:
                    self._upkeep.slot_is_idle(slot, holding)
        self._idle_since = idle_since


def _alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        if pid == os.getpid() or not hasattr(os, "waitid"):
            return True
        # Celery may take seconds to collect a dead child, and until then it still takes signals.
        return not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except OSError:
        return False
