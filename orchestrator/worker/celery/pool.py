"""What the engine needs of Celery's pools, and of their processes."""

import multiprocessing
import sys
from collections.abc import Callable
from typing import Any

import billiard
import billiard.common
import billiard.pool
from celery.concurrency import get_implementation
from celery.worker.request import Request

from orchestrator.errors import OrchestratorError

_POOLS = ("prefork", "solo", "threads")


def prepare_worker(worker: Any) -> None:
    """Call before its pool is made."""
    chosen = get_implementation(worker.pool_cls)
    if not issubclass(chosen, tuple(map(get_implementation, _POOLS))):
        raise OrchestratorError(
            f"Flows cannot run in the pool {chosen.__module__.rpartition('.')[2]}: a node that blocks would cost the "
            "worker its lease, and run again without end. Use --pool prefork, and "
            "ORCHESTRATOR_IN_FLIGHT for slow calls."
        )
    # billiard asks for a process's size after each task only if there is a limit. `prepare_process` uses that.
    worker.max_memory_per_child = worker.max_memory_per_child or sys.maxsize - 1


def is_forked() -> bool:
    return isinstance(getattr(billiard.current_process(), "_target", None), billiard.pool.Worker)


def is_told_to_exit() -> bool:
    """Whether a `SystemExit` comes from the pool's own signal handler."""
    return bool(billiard.common._should_have_exited[0])


def prepare_process(spent: Callable[[], bool]) -> None:
    """Let nodes start processes of their own, and have this one replaced after its task once it is `spent`."""
    config = billiard.current_process()._config
    config["daemon"] = False
    config["authkey"] = multiprocessing.process.AuthenticationString(config["authkey"])  # type: ignore[attr-defined]
    size = billiard.pool.mem_rss
    billiard.pool.mem_rss = lambda: sys.maxsize if spent() else size()
    billiard.pool.MAXMEM_USED_FMT = "A pool process is replaced: it grew too large, or a node's thread hangs in it."


class RequestWithoutTimeLimits(Request):  # type: ignore[misc]
    """An app's `task_time_limit` would kill the process, and the node would run again. A node has its own `timeout`."""

    def on_accepted(self, *arguments: Any) -> None:
        job = self._apply_result and self._apply_result()
        if job and (getattr(job, "_timeout", None) or getattr(job, "_soft_timeout", None)):
            job._timeout = job._soft_timeout = None
            if job._on_timeout_cancel:
                job._on_timeout_cancel(job)
        super().on_accepted(*arguments)
