"""What a slot tells the outside of each turn: log lines, and spans if OpenTelemetry has an SDK."""

import contextlib
import copy
import logging
from collections.abc import Iterator

from opentelemetry import trace

from orchestrator.authoring.instance import current
from orchestrator.store.work import Lease
from orchestrator.values.failures import Failure, RemoteTraceback
from orchestrator.worker.executor import Observer
from orchestrator.worker.telemetry import log_lines, sentry
from orchestrator.worker.telemetry.spans import Spans
from orchestrator.worker.verdict import Verdict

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
            current.set(None)

    def committed(self, lease: Lease, verdict: Verdict) -> None:
        current.set(None)  # The node's code is over, and these lines are no replay.
        with sentry.reporting(lease, verdict):
            _log(lease, verdict)
        if self._spans:
            try:
                self._spans.committed(lease, verdict)
            except Exception:  # The turn is recorded, and a broken exporter must not count as a lost worker.
                logger.exception("A span could not be emitted.")

    def flush(self) -> None:
        if self._spans:
            trace.get_tracer_provider().force_flush(2000)  # type: ignore[attr-defined]


def _spans() -> Spans | None:
    """None unless an SDK has been configured."""
    tracer = trace.get_tracer_provider().get_tracer("orchestrator")
    return Spans(copy.copy(tracer)) if hasattr(tracer, "id_generator") else None


def _log(lease: Lease, verdict: Verdict) -> None:
    """Summaries and stored tracebacks are masked already."""
    summary = verdict.turn.get("summary")
    if verdict.outcome == "retry":
        seconds = verdict.turn["delay_ms"] / 1000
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
