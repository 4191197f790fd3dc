"""The Celery app of a deployment: `celery -A workers worker` and `celery -A workers flower` load it."""

from orchestrator.celery import app

__all__ = ["app"]
