"""The app that `orchestrator worker`, `celery -A workers` and Flower load."""

from typing import Any

from celery import signals

from orchestrator.worker.celery.app import create_app
from orchestrator.worker.hash_seed import fix_hash_seed
from orchestrator.worker.shared import Shared

shared = Shared()
app = create_app(shared)


@signals.celeryd_init.connect  # type: ignore[untyped-decorator]
def _fix_hash_seed(instance: Any, **_: Any) -> None:
    if instance.app is app:
        fix_hash_seed()
