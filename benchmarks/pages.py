"""How the HTTP service's lists and pages fare as the store grows: `python -m benchmarks.pages`."""

import random
import statistics
import time

import httpx

from orchestrator.store import access
from orchestrator.store.connection import Store
from tests.support.cluster import Cluster
from tests.web.rig import FLOWS, serve
from tests.web.shown_flows import some_bills

SORTED = "/inbox?sort=-.total_cents"
FILTERED = "/inbox?search=toner&.total_cents=>50&sort=.supplier"
PATHS = (
    *("/api/runs", "/api/runs?status=running", "/api/requests", "/api/audit", "/runs"),
    *("/inbox", SORTED, FILTERED, "/runs/batch", "/runs/batch?search=b-1"),
)
CHANGING = "the filtered inbox, each time after an answer"
FIRST = "the inbox of a service that has just started, once"


def milliseconds(runs: int, requests: int) -> dict[str, float]:
    """The median of 30 calls of each path. The run `batch` has one item for each open request."""
    with Cluster([FLOWS, "tests.web.shown_flows"], fsync="no") as cluster:
        worker = cluster.worker()
        batch = cluster.client.start("bills", random.Random(1).sample(some_bills(requests), requests), run_id="batch")
        assert batch.wait().open_requests == requests
        cluster.kill(worker)
        for n in range(runs - 1):
            cluster.client.start("echo", n)
        token = access.create_token(Store(cluster.url), "bench", ["operate"])
        with httpx.Client(base_url=serve(cluster)[1], headers={"authorization": f"Bearer {token}"}, timeout=60) as http:

            def once(path: str) -> float:
                began = time.perf_counter()
                http.get(path).raise_for_status()
                return (time.perf_counter() - began) * 1000

            def after_answering(request: dict) -> float:
                http.post(f"/api/requests/{request['id']}/answer", json={"value": {"approve": True}}).raise_for_status()
                return once(FILTERED)

            times = {FIRST: once("/inbox")} | {path: statistics.median(once(path) for _ in range(30)) for path in PATHS}
            some = http.get("/api/requests?limit=30").json()["items"]
            return times | {CHANGING: statistics.median(map(after_answering, some))}


if __name__ == "__main__":
    small, large = milliseconds(100, 100), milliseconds(100_000, 10_000)
    print(f"{'':54}{'100 runs':>12}{'100,000 runs':>16}")
    for path in small:
        print(f"{path:54}{small[path]:9.1f} ms{large[path]:13.1f} ms")
