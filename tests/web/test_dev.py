import re
import signal

import httpx
import psutil

from tests.support.cluster import COMMAND, Cluster, until
from tests.web.rig import FLOWS


def test_dev_brings_everything_up_and_leaves_nothing():
    with Cluster([FLOWS]) as cluster:
        del cluster.env["ORCHESTRATOR_REDIS_URL"]
        dev = cluster.spawn("dev", [COMMAND, "dev", "--port", "0", "--concurrency", "1"])
        until(lambda: "Ctrl-C" in cluster.log(dev) or dev.poll() is not None, 180)
        assert dev.poll() is None, cluster.log(dev)
        link, flower = map(httpx.URL, re.findall(r"http://\S+", cluster.log(dev)))

        with httpx.Client(base_url=link.join("/"), follow_redirects=True, timeout=60) as person:
            assert person.get("/sign-in?code=wrong").status_code == 401
            inbox = person.get(link)
            assert inbox.url.path == "/inbox"
            csrf = re.search(r'name="csrf" value="(\w+)"', inbox.text)[1]
            person.post("/start", data={"csrf": csrf, "flow": "echo", "input": "7", "run_id": "r"})
            assert until(lambda: person.get("/api/runs/r").json()["output"]) == 7

        assert httpx.get(flower.copy_with(username="", password=""), timeout=60).status_code == 401
        until(lambda: "repeat" in httpx.get(flower.join("/api/tasks"), timeout=60).text)
        assert httpx.post(flower.join("/api/task/revoke/none"), timeout=60).status_code == 403

        # The embedded Redis is nobody's child, but it works in the data folder.
        started = [p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(str(cluster.folder))]
        started = [process for process in started if process.pid != cluster.server.pid]
        assert len(started) >= 5
        cluster.signal(dev, signal.SIGINT)
        assert dev.wait(90) == 0 and "Traceback" not in cluster.log(dev)
        until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in started), 10)
        assert cluster.cli("token", "list", "--json").stdout.strip() == "[]"
