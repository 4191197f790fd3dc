"""The app that `orchestrator worker`, `celery -A workers` and Flower load."""

from celery import signals

from orchestrator.runtime.app import create_app
from orchestrator.runtime.hashing import fix_hash_seed
from orchestrator.runtime.site import Site

site = Site()
app = create_app(site)

signals.celeryd_init.connect(lambda instance, **_: instance.app is app and fix_hash_seed(), weak=False)
