"""Run flows in the workers of a Celery app that you already have."""

from celery import Celery

from orchestrator.runtime import app as runtime
from orchestrator.runtime.site import Site

__all__ = ["install"]


def install(app: Celery) -> None:
    """Add orchestrator's task and queue to `app`. No setting of the app changes, so its own tasks run as before.

    The ORCHESTRATOR_* variables say where Redis and the flows are, and the broker is the app's. Nothing is loaded or
    connected until a worker starts, so processes that only send tasks may import the app as ever.
    """
    if not vars(app).get("_has_orchestrator"):
        vars(app)["_has_orchestrator"] = True
        runtime.install(app, Site())
