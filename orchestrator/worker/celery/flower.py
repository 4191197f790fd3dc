"""What Flower sees of a node that fails. Only the error's class is told, since its text may hold business data."""

import json
import logging

from celery import Celery

from orchestrator.store.work import Lease
from orchestrator.worker.verdict import Verdict

logger = logging.getLogger("orchestrator")


class NodeFailed(Exception):
    """Makes the Celery task fail."""


def failure_in(verdict: Verdict) -> NodeFailed | None:
    if verdict.outcome in ("fail", "retry"):
        return NodeFailed(json.loads(verdict.result or "{}").get("kind", "").rpartition(":")[2])
    return NodeFailed("stuck") if verdict.outcome == "stuck" else None


def show_failed_parent(app: Celery, hostname: str, lease: Lease, failure: NodeFailed) -> None:
    """A parent goes on within its child's task. Its own succeeded when it suspended, which Flower takes as final."""
    prefix, record = lease.run["nonce"][:12], lease.execution
    id = f"{prefix}.{lease.id}.g{record['generation']}"
    family = {"root_id": f"{prefix}.root.1", "parent_id": f"{prefix}.{lease.id}.{record['sends']}"}
    try:
        with app.events.default_dispatcher(hostname) as events:
            events.send("task-received", uuid=id, name=record["name"], args=lease.run["id"], kwargs="", **family)
            events.send("task-failed", uuid=id, exception=repr(failure), traceback="")
    except Exception as error:  # The failure is recorded, whatever becomes of its event.
        logger.warning("A task event could not be sent: %r", error)
