"""The Celery app that `celery -A workers worker` and `celery -A workers flower` load."""

from orchestrator.runtime.default import app

__all__ = ["app"]
