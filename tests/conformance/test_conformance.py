"""Every case on real workers, once with suspended parents in memory and once with a replay at every step."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance.harness import PACKAGES, all_cases
from tests.support.cluster import Cluster

CASES = all_cases()
AT_ONCE = 4


def play(client, case):
    run = client.start(case.flow, case.input, state=case.initial_state)
    asked, retries = {}, case.retries
    for _ in range(40):
        info = run.wait(timeout=60)
        asked |= {request.id: request.message for request in info.requests}
        if info.status == "failed" and retries:
            retries -= 1
            run.retry()
        elif info.status == "waiting":
            request = min(info.requests, key=lambda request: request.message)
            client.answer(request.id, case.answers[request.message], by="ana")
        else:
            assert not retries, f"it was {info.status} before its last retry: {info.error}"
            return info, sorted(asked.values())
    raise AssertionError("it never stops asking")


@pytest.fixture(scope="module", params=["warm", "cold"])
def played(request):
    """Plays the selected cases side by side, since most of their time is spent waiting."""
    selected = [item.callspec.params for item in request.session.items if item.module is request.module]
    names = [params["name"] for params in selected if params["played"] == request.param]
    settings = {"replay_cache": 0} if request.param == "cold" else {}
    with Cluster(PACKAGES, fsync="no", **settings) as cluster:
        for worker in [cluster.worker(slots=6, ready=False) for _ in range(2)]:
            cluster.await_ready(worker)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            futures = {name: pool.submit(play, cluster.client, CASES[name]) for name in names}
        time.sleep(1)  # Work that should not have started gets time to show.
        yield cluster, futures


@pytest.mark.parametrize("name", CASES)
def test_case(played, name):
    (cluster, futures), case = played, CASES[name]
    info, asked = futures[name].result()
    wanted = {"state": {}, "messages": [], "asked": [], "hits": {}} | case.expect
    got = {
        "status": info.status,
        "output": info.output,
        "state": info.state,
        "messages": sorted(info.messages),
        "asked": asked,
        "hits": case.hits(cluster),
        "warns": bool(info.warnings),
    }
    error = wanted.pop("error", "")
    assert {key: got[key] for key in wanted} == wanted, info.error
    assert error in (info.error or "")
