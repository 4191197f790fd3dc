"""Send start messages as another service would, and look for their runs."""

import contextlib
import json
import uuid

from celery import Celery

from orchestrator import NotFoundError
from orchestrator.store import parked
from tests.support.cluster import until

FLOWS = "tests.integration.sample_flows"
INBOUND = "orchestrator.inbound"


@contextlib.contextmanager
def sender(broker, **configuration):
    with Celery(broker=broker, set_as_current=False) as app:
        app.conf.update(configuration)

        def send(flow, input=None, run_id=None, **options):
            start = {"flow": flow, "input": input} | ({"run_id": run_id} if run_id else {})
            return app.send_task("orchestrator.start", kwargs=start, queue=INBOUND, **options).id

        send.app = app
        yield send


def envelope(body, **headers):
    headers = {"task": "orchestrator.start", "id": str(uuid.uuid4())} | headers
    return json.dumps({"body": json.dumps(body), "content-type": "application/json", "headers": headers})


def started(cluster, run_id):
    def find():
        with contextlib.suppress(NotFoundError):
            return cluster.client.run(run_id)

    return until(find, 60, f"the run {run_id}")


def result(cluster, run_id):
    return started(cluster, run_id).result(60)


def parked_entries(cluster):
    return parked.entries(cluster.client._deployment_.store)
