"""`orchestrator init`, and `orchestrator dev` while its flow is edited."""

import subprocess
import sys

from tests.support.cluster import COMMAND, Cluster, until


def test_a_new_project_passes_its_tests_and_is_never_overwritten():
    with Cluster(["flows"], fsync="no") as c:
        assert "cd 'my shop'" in c.cli("init", "my shop").stdout
        project = c.folder / "my shop"
        tested = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project, env=c.env, capture_output=True)
        assert b"2 passed" in tested.stdout, tested.stdout
        (project / "flows/payout.py").unlink()
        again = c.cli("init", "my shop")
        assert again.returncode and "test_payout.py is there already" in again.stderr
        assert not (project / "flows/payout.py").exists()
        assert "Cannot write" in c.cli("init", "redis.log").stderr


def test_dev_reloads_a_saved_flow_and_outlives_a_broken_one():
    with Cluster(["flows"], fsync="no") as c:
        c.cli("init")
        flow = c.folder / "flows/payout.py"
        source = flow.read_text()
        dev = c.spawn("dev", [COMMAND, "dev", "--port", "0", "--concurrency", "1"])
        until(lambda: "Ctrl-C" in c.log(dev), 180)
        waiting = c.client.start("payout", {"order_id": "A-1", "cents": 9900})
        (request,) = waiting.wait(60).requests

        flow.write_text(source + "def (")
        until(lambda: "Not reloaded" in c.log(dev) and "payout.py, line" in c.log(dev))
        assert c.client.start("payout", {"order_id": "A-2", "cents": 1}).result(60) == "paid 1"

        flow.write_text(source.replace('f"paid', 'f"sent over'))
        until(lambda: "Reloaded." in c.log(dev))
        c.client.answer(request, True)
        assert waiting.result(60) == "sent over 9900"
        dev.terminate()
        dev.wait(90)
