"""OpenTelemetry spans: one trace for a run, and one span for an execution, however many turns and workers it takes.

No process lives as long as a parent does. So the ids are computed from the run and the execution, and the worker
that ends an execution emits its whole span.
"""

import contextlib
import hashlib
import secrets
import time
from typing import Any

from opentelemetry import context, trace

from orchestrator.store.work import Lease
from orchestrator.worker.telemetry.log_lines import execution_id, is_replay
from orchestrator.worker.verdict import Verdict

_NS_PER_MS = 1_000_000


def _number(size: int, *parts: str) -> int:
    return int.from_bytes(hashlib.blake2b(" ".join(parts).encode(), digest_size=size).digest()) or 1


class _ChosenIds:
    """In place of the SDK's generator of random ids."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False


class _Surrounding(trace.NonRecordingSpan):
    """The parent of spans that a node's own code starts. It is unsampled during a replay, which thus repeats none."""

    def get_span_context(self) -> trace.SpanContext:
        own = super().get_span_context()
        return trace.SpanContext(own.trace_id, own.span_id, is_remote=False) if is_replay() else own


class Spans:
    """For one slot. `tracer` is the SDK's, and no other slot's: its generator of ids is replaced."""

    def __init__(self, tracer: Any) -> None:
        self._tracer, self._ids = tracer, _ChosenIds()
        tracer.id_generator = self._ids
        self._since = 0

    def surround(self, lease: Lease) -> contextlib.AbstractContextManager[object]:
        self._since = time.monotonic_ns()
        return trace.use_span(_Surrounding(self._place(lease, lease.id)))

    def committed(self, lease: Lease, verdict: Verdict) -> None:
        record, own = lease.execution, _number(8, lease.run["nonce"], lease.id)
        name, anonymous = record["name"], secrets.randbits(64) or 1
        if verdict.outcome == "retry":
            self._emit(lease, verdict, f"{name} attempt", anonymous, lease.id, lease.now)
        elif verdict.outcome == "stuck":
            self._emit(lease, verdict, f"{name} stuck", anonymous, lease.id, lease.now)
        elif verdict.outcome in ("complete", "fail") and record.get("revived"):  # Its failure has used its id.
            self._emit(lease, verdict, name, anonymous, lease.id, lease.now)
        elif verdict.outcome in ("complete", "fail"):
            self._emit(lease, verdict, name, own, record.get("parent"), record["started"])

    def _place(self, lease: Lease, id: str) -> trace.SpanContext:
        """The sampler is asked about the run's root, so one that goes by the trace id keeps runs whole."""
        nonce = lease.run["nonce"]
        trace_id = _number(16, nonce)
        sampled = self._tracer.sampler.should_sample(
            context.Context(), trace_id, lease.run["flow"]
        ).decision.is_sampled()
        flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if sampled else trace.TraceFlags.DEFAULT)
        return trace.SpanContext(trace_id, _number(8, nonce, id), is_remote=False, trace_flags=flags)

    def _emit(self, lease: Lease, verdict: Verdict, name: str, span_id: int, parent: str | None, since_ms: int) -> None:
        record, above = lease.execution, context.Context()
        self._ids.trace_id, self._ids.span_id = _number(16, lease.run["nonce"]), span_id
        if parent:
            above = trace.set_span_in_context(trace.NonRecordingSpan(self._place(lease, parent)), above)
        attributes = {
            "orchestrator.flow": lease.run["flow"],
            "orchestrator.run_id": lease.run["id"],
            "orchestrator.execution_id": execution_id(lease),
            "orchestrator.attempt": record["attempt"],
            "orchestrator.queue": record["queue"],
            "orchestrator.worker": record["worker"],
        }
        span = self._tracer.start_span(name, above, attributes=attributes, start_time=since_ms * _NS_PER_MS)
        for request in lease.requests:
            if request["opened"] >= since_ms:
                about = {"orchestrator.request_id": request["id"]}
                span.add_event("request opened", about, request["opened"] * _NS_PER_MS)
                if "settled" in request:
                    span.add_event(f"request {request['status']}", about, request["settled"] * _NS_PER_MS)
        if verdict.outcome != "complete":
            span.set_status(trace.StatusCode.ERROR, verdict.turn.get("summary"))
            span.set_attribute("error.type", type(verdict.error).__name__ if verdict.error else verdict.outcome)
        # Every time is on Redis's clock, so that spans from different machines line up.
        span.end(lease.now * _NS_PER_MS + time.monotonic_ns() - self._since)
