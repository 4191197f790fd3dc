"""A worker's everyday work, with its pool forked and with it spawned. `scripts/ranges` runs this too."""

import sys

import pytest

from tests.integration.sending import result, sender
from tests.support.cluster import Cluster, until

FLOWS = "tests.integration.everyday_flows"


def cluster(folder, method):
    """billiard's default is `spawn` on macOS."""
    (folder / "sitecustomize.py").write_text(
        f"import billiard.context as c\nc._default_context._default_context = c._concrete_contexts[{method!r}]"
    )
    return Cluster([FLOWS], folder, fsync="no", in_flight=10)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker(tmp_path, method):
    with cluster(tmp_path, method) as c:
        worker = c.worker(slots=1, ORCHESTRATOR_TASK_EVENTS="true")
        with sender(c.url) as send:
            assert result(c, send("spawned", None)) == (method == "spawn")
        assert c.client.start("overlapping", list(range(5))).result(60) == list(range(5))
        run = c.client.start("eventful")
        c.client.answer(run.wait(60).requests[0], 7)
        assert run.result(120) == [7, "survived", [1, 2]]
        assert "NodeTimeoutError" in c.client.start("hanging").wait(60).error
        assert "task events could not be sent" not in c.log(worker)

        c.kill(c.server)
        c.start_redis()
        assert c.client.start("spawned").result(120) == (method == "spawn")
        worker.terminate()
        assert worker.wait(60) == 0


def test_a_teams_own_worker_that_spawns(tmp_path):
    """Each new process imports the team's module, which installs the engine a second time."""
    with cluster(tmp_path, "spawn") as c:
        command = [sys.executable, "-m", "celery", "-A", "tests.integration.team_app", "worker", "-c", "1"]
        worker = c.spawn("team", [*command, "--max-tasks-per-child=1", "--hostname", "team@test"], TEAM_BROKER=c.url)
        c.await_ready(worker)
        with sender(c.url, broker_transport_options={"global_keyprefix": "team:"}) as send:
            send.app.send_task("team.mail")
        for _ in range(4):
            assert c.client.start("spawned").result(60) is True
            assert "Traceback" not in c.log(worker)
        until(lambda: c.hits("tests.integration.team_app"))
