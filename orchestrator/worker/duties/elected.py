"""The duties that only the elected worker does, beside the sweep. Each has a thread, so a slow one delays no timer."""

from collections.abc import Callable
from typing import NamedTuple

from orchestrator.client import erasure, schedules
from orchestrator.settings import Settings
from orchestrator.store.connection import Store
from orchestrator.worker.duties.artifact_deletion import drop_unwanted
from orchestrator.worker.duties.notifications import notify


class Duty(NamedTuple):
    name: str
    act: Callable[[Store, Settings], object]
    """One bounded round, which gives something true if there is more to do at once. If it raises, that is logged.

    It must be safe beside itself: a worker that has lost the election finishes its round.
    """
    seconds: float
    """The pause between rounds."""


DUTIES: list[Duty] = [
    Duty("schedules", schedules.watch, schedules.WATCH_SECONDS),
    Duty("deletion of artifacts", drop_unwanted, 0.5),
    Duty("erasure", erasure.finish, 2),
    Duty("notifier", notify, 5),
]
