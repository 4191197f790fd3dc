"""A Celery app that a team had before it took up flows."""

import os

from celery import Celery

from orchestrator.celery import install
from tests.support import probe

app = Celery("team", broker=os.environ["TEAM_BROKER"])
app.conf.broker_transport_options = {"global_keyprefix": "team:"}
install(app)
install(app)


@app.task(name="team.mail", bind=True)
def mail(self):
    probe.hit(f"acks_late={self.acks_late} prefetch={app.conf.worker_prefetch_multiplier}")
