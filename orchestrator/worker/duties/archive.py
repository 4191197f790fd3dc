"""Keeps the archive up to date."""

import contextlib
import threading
from typing import TYPE_CHECKING

from orchestrator.errors import OrchestratorError
from orchestrator.worker.duties.pace import Pace

if TYPE_CHECKING:
    from orchestrator.client.archiver import Archiver

_IDLE_SECONDS = 1


def keep_archive(archiver: "Archiver", stop: threading.Event, pace: Pace) -> None:
    """Runs until `stop` is set. Then comes one more round, since `orchestrator run` ends its worker with its run."""
    while not stop.is_set():
        try:
            if archiver.round():
                continue
        except OrchestratorError:
            stop.wait(pace(_IDLE_SECONDS))
            raise
        stop.wait(pace(_IDLE_SECONDS))
    with contextlib.suppress(OrchestratorError):
        archiver.round()
        archiver.resign()
