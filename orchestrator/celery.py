"""The Celery app that runs flows, and the way to add them to one that you already have."""

from celery import Celery

from orchestrator.worker.celery import app as setup
from orchestrator.worker.shared import Shared

__all__ = ["app", "install"]

app: Celery
"""What `orchestrator worker` runs. It is made on first use, since its tuning must not reach another app's workers."""


def __getattr__(name: str) -> Celery:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from orchestrator.worker.celery import default

    return default.app


def install(app: Celery) -> None:
    """Add orchestrator's task and queue to `app`. No setting of the app changes, so its own tasks run as before.

    The ORCHESTRATOR_* variables say where Redis and the flows are, and the broker is the app's. Nothing is loaded or
    connected until a worker starts, so processes that only send tasks may import the app as ever.
    """
    if not vars(app).get("_has_orchestrator"):
        vars(app)["_has_orchestrator"] = True
        setup.install(app, Shared())
