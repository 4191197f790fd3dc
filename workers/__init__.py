"""The Celery app of a deployment: `celery -A workers worker` and `celery -A workers flower` load it."""

from orchestrator.runtime.default import app

__all__ = ["app"]
