"""The app that `orchestrator worker`, `celery -A workers` and Flower load."""

from typing import Any

from celery import signals

from orchestrator.runtime.app import create_app
from orchestrator.runtime.hashing import fix_hash_seed
from orchestrator.runtime.site import Site

site = Site()
app = create_app(site)


@signals.celeryd_init.connect  # type: ignore[untyped-decorator]
def _fix_hash_seed(instance: Any, **_: Any) -> None:
    if instance.app is app:
        fix_hash_seed()
