"""What every set-up of Redis has to carry."""

import contextlib
import json
import subprocess
import sys

import httpx

from tests.integration.sending import result
from tests.support.cluster import Cluster, free_port, until

FLOWS = "tests.servers.paying_flows"


def hosting(**settings):
    return Cluster([FLOWS], **{"fsync": "no", "lease_seconds": 3} | settings)


def asked(c, count=1):
    runs = [c.client.start("approval") for _ in range(count)]
    return [(run, run.wait(60).requests[0]) for run in runs]


def approve_one(c):
    [(run, request)] = asked(c)
    c.client.answer(request.id, True, by="ana")
    assert run.result(60) == "paid"


def doctor(c, **env):
    """For each check, all that it said, as "level: text remedy"."""
    done = c.cli("doctor", "--json", **env)
    assert done.stdout, done.stderr
    found = {}
    for finding in json.loads(done.stdout):
        found[finding["check"]] = found.get(finding["check"], "") + "{level}: {text} {remedy}\n".format(**finding)
    assert done.returncode == any("problem: " in text for text in found.values())
    return found


def start_through_our_app(c, queue):
    send = f"send_task('orchestrator.start', ['batch', [1], 'from-outside'], queue={queue!r})"
    subprocess.run([sys.executable, "-c", f"from orchestrator.celery import app; app.{send}"], env=c.env, check=True)
    assert result(c, "from-outside") == ["paid"]


class Flower:
    def __init__(self, c):
        port = free_port()
        options = ["--address=127.0.0.1", f"--port={port}", "--basic-auth=ops:ops", "--read-only"]
        self.process = c.spawn("flower", [sys.executable, "-m", "celery", "-A", "workers", "flower", *options])
        self._c, self._url = c, f"http://127.0.0.1:{port}"

    def get(self, path):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(self._url + path, auth=("ops", "ops"), trust_env=False, timeout=30).json()
        return {}

    def assert_watches(self, queue):
        """It hears of tasks, has a reply from a worker, and counts a queue's messages."""

        def has_seen_a_new_run():
            seen.add(self._c.client.start("batch", [False]).id)
            return any(task["args"] in seen for task in self.get("/api/tasks?state=SUCCESS").values())

        seen = set()
        until(has_seen_a_new_run, 45, "Flower to see a task")
        until(
            lambda: any(
                {"active_queues", "stats", "conf"} <= about.keys()
                for about in self.get("/api/workers?refresh=1").values()
            )
        )
        assert queue in [about["name"] for about in self.get("/api/queues/length")["active_queues"]]
