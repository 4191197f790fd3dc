"""Watch a worker's pool processes: release what the dead and the idle seem to hold, and stop those that hang."""

import collections
import contextlib
import json
import logging
import os
import signal
import threading
import time

from orchestrator.store import work
from orchestrator.worker.alarm import EXIT_AFTER_SECONDS
from orchestrator.worker.shared import Shared
from orchestrator.worker.slots import GRACE_LEASES

logger = logging.getLogger("orchestrator")

INTERRUPT = signal.SIGUSR2
BLOCKED_SECONDS = 1
"""A process heeds `INTERRUPT` only in a node that has not awaited for this long."""
_KILL_SECONDS = 2 * EXIT_AFTER_SECONDS


def this_process() -> str:
    return f"{os.getpid()}:{threading.get_native_id()}"


class ProcessWatch:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._seen: dict[str, float] = {}
        self._idle: dict[str, float] = {}
        self._unwanted: dict[str, float] = {}
        self._next_check = self._next_look = 0.0

    def check(self) -> bool:
        """Whether any holds work. One does so while it is idle only if Redis has lost writes, as in a failover."""
        shared, now = self._shared, time.monotonic()
        if now < self._next_check:
            return True
        held = work.held(shared.store, shared.id)
        self._next_check = now + len(held) / 2000
        by_process = collections.defaultdict(list)
        for slot in held:
            by_process[slot.rpartition(":")[0]].append(slot)
        self._seen = {slot: self._seen.get(slot, now) for slot in held}
        idle: dict[str, float] = {}
        still = []
        for process, slots in by_process.items():
            pid, thread = map(int, process.split(":"))
            if not _alive(pid):
                work.release(shared.store, shared.id, slots, died=True)
            elif thread not in shared.busy:
                idle |= {slot: self._idle.get(slot, now) for slot in slots}
            elif pid != os.getpid() and all(now - self._seen[slot] > 2 * BLOCKED_SECONDS for slot in slots):
                still += slots
        self._idle = idle
        work.release(shared.store, shared.id, [slot for slot, since in idle.items() if now - since > BLOCKED_SECONDS])
        if now >= self._next_look:
            self._next_look = now + 1 + len(still) / 200
            self._stop_unwanted({slot: held[slot] for slot in still}, now)
        return bool(held)

    def _stop_unwanted(self, held: dict[str, str], now: float) -> None:
        """A parent is stopped at once, as it has no effects. A leaf first gets time to record what it has done."""
        shared, unwanted = self._shared, {}
        places = [(key, id) for key, id, _ in map(str.split, held.values())]
        for slot, text in zip(held, work.executions(shared.store, places) if held else (), strict=True):
            is_parent = '"journal":' in text
            if work.is_revoked(text, slot) or (is_parent and (shared.stopping or '"overdue":true' in text)):
                grace = 0 if is_parent else GRACE_LEASES * shared.settings.lease_seconds
                unwanted[slot] = due = self._unwanted.get(slot, now + grace)
                deaf = now > due + _KILL_SECONDS
                if deaf:
                    logger.warning(
                        "%s does not stop, so its process is killed.", json.loads(text).get("name", "A node")
                    )
                if now >= due:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(int(slot.partition(":")[0]), signal.SIGKILL if deaf else INTERRUPT)
        self._unwanted = unwanted


def _alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        if pid == os.getpid() or not hasattr(os, "waitid"):
            return True
        # Celery may take seconds to collect a dead child, and until then it still takes signals.
        return not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except OSError:
        return False
