"""How the HTTP service's lists and pages fare as the store grows: `python -m benchmarks.pages`."""

import statistics
import time

import httpx

from orchestrator.store import access
from orchestrator.store.connection import Store
from tests.support.cluster import Cluster
from tests.web.rig import FLOWS, serve

PATHS = ("/api/runs", "/api/runs?status=running", "/api/requests", "/api/audit", "/runs", "/inbox", "/runs/batch")


def milliseconds(runs: int, requests: int) -> dict[str, float]:
    """The median of 30 calls of each path. The run `batch` has one item for each open request."""
    with Cluster([FLOWS], fsync="no") as cluster:
        worker = cluster.worker()
        batch = cluster.client.start("ask", [{"payload": {"order": n}} for n in range(requests)], run_id="batch")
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

            return {path: statistics.median(once(path) for _ in range(30)) for path in PATHS}


if __name__ == "__main__":
    small, large = milliseconds(100, 100), milliseconds(100_000, 10_000)
    print(f"{'':28}{'100 runs':>12}{'100,000 runs':>16}")
    for path in PATHS:
        print(f"{path:28}{small[path]:9.1f} ms{large[path]:13.1f} ms")
