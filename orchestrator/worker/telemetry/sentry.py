"""Tell Sentry of a node that has failed for good, if the project has set Sentry up.

Its Celery integration cannot: a node's error is recorded, and never leaves the task.
"""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from orchestrator.store.work import Lease
from orchestrator.values.failures import RemoteTraceback
from orchestrator.worker.verdict import Verdict


@contextlib.contextmanager
def reporting(lease: Lease, verdict: Verdict) -> Iterator[None]:
    """Surrounds the turn's log lines, of which Sentry would make a second event, and one more for each ancestor."""
    sentry: Any = sys.modules.get("sentry_sdk")
    if sentry is None or verdict.outcome not in ("fail", "stuck"):
        yield
        return
    with sentry.new_scope() as scope:
        scope.set_tags({"run_id": lease.run["id"], "flow": lease.run["flow"], "node": lease.execution["path"]})
        error = verdict.error if verdict.outcome == "fail" else None
        if error:
            summary = verdict.turn["summary"].removeprefix(f"{type(error).__name__}: ")
            scope.add_event_processor(functools.partial(_masked, summary, lease.execution["name"]))
        yield
        if error and not isinstance(error.__cause__, RemoteTraceback):
            sentry.capture_exception(error)


def _masked(summary: str, node: str, event: dict[str, Any], hint: dict[str, Any]) -> dict[str, Any] | None:
    """Local variables and the texts of errors may hold sensitive values. Only the summary has been masked."""
    raised = event.get("exception", {}).get("values")
    if "log_record" in hint or not raised:
        return None
    for each in raised:
        each["value"] = ""
        for frame in (each.get("stacktrace") or {}).get("frames", ()):
            frame.pop("vars", None)
    raised[-1]["value"] = summary
    return event | {"transaction": node}
