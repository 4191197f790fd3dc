"""What a slot tells the outside of each turn: log lines, and spans if OpenTelemetry has an SDK."""

import contextlib
import copy
import logging
from collections.abc import Iterator
from typing import Any

from celery import signals
from opentelemetry import trace

from orchestrator.engine import life
from orchestrator.engine.executor import Observer
from orchestrator.engine.verdict import Verdict
from orchestrator.runtime import log_lines
from orchestrator.runtime.spans import Spans
from orchestrator.store.work import Lease
from orchestrator.values.failures import Failure, RemoteTraceback

logger = logging.getLogger("orchestrator")


class Telemetry(Observer):
    """Make one for each slot, in its own process."""

    def __init__(self) -> None:
        log_lines.mark_records()
        self._spans = _spans()

    @contextlib.contextmanager
    def turn(self, lease: Lease) -> Iterator[None]:
        log_lines.turn.set(lease)
        try:
            with self._spans.surround(lease) if self._spans else contextlib.nullcontext():
                yield
        finally:
            log_lines.turn.set(None)
            life.current.set(None)

    def committed(self, lease: Lease, verdict: Verdict) -> None:
        life.current.set(None)  # The node's code is over, and these lines are no replay.
        _log(lease, verdict)
        if self._spans:
            try:
                self._spans.committed(lease, verdict)
            except Exception:  # The turn is recorded, and a broken exporter must not count as a lost worker.
                logger.exception("A span could not be emitted.")


def _spans() -> Spans | None:
    """None unless an SDK has been configured."""
    provider: Any = trace.get_tracer_provider()
    tracer = provider.get_tracer("orchestrator")
    if not hasattr(tracer, "id_generator"):
        return None
    # A pool's process ends without running `atexit`, where the SDK would send its last batch.
    signals.worker_process_shutdown.connect(
        lambda **_: provider.force_flush(2000), weak=False, dispatch_uid="orchestrator-spans"
    )
    return Spans(copy.copy(tracer))


def _log(lease: Lease, verdict: Verdict) -> None:
    """Summaries and stored tracebacks are masked already."""
    summary = verdict.arguments.get("summary")
    if verdict.outcome == "retry":
        seconds = verdict.arguments["delay_ms"] / 1000
        logger.warning("Attempt %d failed, the next is in %.3g s: %s", lease.execution["attempt"], seconds, summary)
    elif verdict.outcome == "fail":
        handed_up = verdict.error and isinstance(verdict.error.__cause__, RemoteTraceback)
        frames = "" if handed_up or not verdict.result else Failure.load(verdict.result).traceback
        logger.error("Failed: %s", f"{summary}\n{frames}".rstrip())
    elif verdict.outcome == "stuck":
        logger.error("The run is stuck: %s", summary)
    elif verdict.outcome == "hand_back" and "refused" not in lease.execution:
        logger.warning("This worker lacks the code. If every other does too, the run becomes stuck.")
    elif verdict.outcome == "ask":
        logger.info("Waiting for an answer.")
    elif verdict.outcome == "complete" and "parent" not in lease.execution:
        logger.info("The run completed.")
    else:
        logger.debug("The turn ended: %s.", verdict.outcome)
