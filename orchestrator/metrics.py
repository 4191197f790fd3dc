"""Prometheus metrics. They are read from Redis, so one endpoint speaks for the whole deployment."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from orchestrator.store import gauges
from orchestrator.store.connection import Store


def exposition(store: Store) -> tuple[bytes, str]:
    """The body of a scrape, and its content type."""
    return generate_latest(_Scrape(gauges.read(store))), CONTENT_TYPE_LATEST


class _Scrape(Collector):
    def __init__(self, found: gauges.Gauges) -> None:
        self._found = found

    def collect(self) -> Iterator[Metric]:
        found, archive = self._found, self._found.archive
        for name, field, meaning in (
            ("backlog", "backlog", "Executions that are due and wait for a slot."),
            ("oldest_due_seconds", "oldest_seconds", "The longest that a run with work due has waited for a slot."),
            ("slots", "slots", "Slots of the live workers that serve the queue."),
        ):
            yield _family(name, meaning, ["queue"], {(q,): getattr(load, field) for q, load in found.queues.items()})
        yield _family("runs", "Stored runs.", ["flow", "status"], found.runs)
        requests = {(flow,): count for flow, count in found.open_requests.items()}
        yield _family("open_requests", "Requests that wait for a person.", ["flow"], requests)
        yield from self._limits()
        node = ["flow", "node"]
        yield _family("node_retries", "Failed attempts that were retried.", node, found.retries, CounterMetricFamily)
        yield _family("node_failures", "Executions that failed for good.", node, found.failures, CounterMetricFamily)
        for name, value, meaning in (
            ("stuck_runs", found.stuck, "Runs whose code is missing or no longer matches their history."),
            ("oldest_request_seconds", found.oldest_request_seconds, "How long the oldest request has been open."),
            ("workers", found.workers, "Workers whose lease holds."),
            ("busy_slots", found.busy_slots, "Pool processes that are running something."),
            ("in_flight", found.in_flight, "Executions that are running."),
            ("timer_lag_seconds", found.timer_lag_seconds, "How far the earliest timer is past due."),
            ("inbound_messages", found.inbound, "Start messages that no worker has taken yet."),
            ("parked_messages", found.parked, "Start messages that were refused."),
            ("pending_webhooks", found.webhooks, "Webhook events that are not yet delivered."),
            ("archive_lag_seconds", archive.seconds if archive else None, "How far behind the archive is."),
            ("unarchived_runs", archive.runs if archive else None, "Ended runs that the archive lacks."),
            ("redis_used_bytes", found.memory_bytes, "Memory that Redis uses."),
            ("redis_max_bytes", found.memory_limit_bytes, "The maxmemory of Redis, or 0 if it has none."),
        ):
            if value is not None:
                yield _family(name, meaning, [], {(): value})

    def _limits(self) -> Iterator[Metric]:
        rows = {
            name: {"running": load.running, "waiting": load.waiting, "paused": False, **load.rule}
            | {"per_seconds": load.rule["per_ms"] / 1000}
            for name, load in self._found.limits.items()
        }
        for field, meaning in (
            ("running", "Executions that hold a permit of the limit."),
            ("waiting", "Executions under the limit that it, or another of their limits, holds up."),
            ("paused", "Whether an operator has paused the limit."),
            ("concurrency", "How many may run at once, for each key."),
            ("rate", "What may begin in a period, for each key."),
            ("per_seconds", "That period."),
        ):
            values: dict[Any, Any] = {(name,): row[field] for name, row in rows.items() if field in row}
            yield _family(f"limit_{field}", meaning, ["limit"], values)


def _family(
    name: str,
    meaning: str,
    labels: list[str],
    values: Mapping[Any, float],
    kind: type[GaugeMetricFamily] | type[CounterMetricFamily] = GaugeMetricFamily,
) -> Metric:
    family = kind(f"orchestrator_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
