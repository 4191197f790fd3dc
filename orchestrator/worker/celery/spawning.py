"""Pool processes that begin as fresh interpreters, as on macOS, and so inherit nothing.

Celery pickles its app for such a process, without our task. So the pool is given an object that unpickles as the app
with the engine put back in.
"""

import logging
import os
import tempfile
from collections.abc import Callable
from typing import Any

import billiard
from billiard.reduction import DupFd
from celery import Celery
from celery.concurrency import get_implementation

from orchestrator.worker.shared import Shared

_START_SECONDS = 60
_LOGGERS = ("orchestrator", "celery.app.trace")


def spawns(worker: Any) -> bool:
    forks = getattr(worker, "pool_start_method", "fork") == billiard.get_start_method() == "fork"
    return not forks and issubclass(get_implementation(worker.pool_cls), get_implementation("prefork"))


class Handover:
    """`adopt` runs in each new process."""

    def __init__(self, app: Celery, shared: Shared, adopt: Callable[[Celery, Shared], None]) -> None:
        self._app, self._shared, self._adopt = app, shared, adopt
        self._memory = tempfile.TemporaryFile()  # noqa: SIM115
        shared.share_through(self._memory.fileno())
        # Celery kills a process that takes longer to start, and this one has to import the flows.
        app.conf.worker_proc_alive_timeout = max(app.conf.worker_proc_alive_timeout, _START_SECONDS)
        os.environ["FORKED_BY_MULTIPROCESSING"] = "1"  # Before 5.7, Celery does not see by itself that it was spawned.

    def __reduce__(self) -> tuple[Any, ...]:
        levels = {name: logging.getLogger(name).level for name in _LOGGERS}
        return _take_over, (self._app, self._shared, self._adopt, DupFd(self._memory.fileno()), levels)


def _take_over(
    app: Celery, shared: Shared, adopt: Callable[[Celery, Shared], None], memory: Any, levels: dict[str, int]
) -> Celery:
    shared.share_through(memory.detach())
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    _ = shared.catalog
    adopt(app, shared)
    return app
