"""The conformance cases across an upgrade: paused by the release and finished here, or shared between the two."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance.harness import all_cases
from tests.support.cluster import KEYS, Cluster, until
from tests.support.release import release_bin, release_path

# The release could not store the values of the `value_` cases that are left out, and the rest only take time.
CASES = {
    name: case
    for name, case in all_cases().items()
    if (case.module and not name.startswith(("value_", "timeout_"))) or name.endswith("_across_pause")
}
PAUSING = {name: case for name, case in CASES.items() if case.answers}

AS_THE_RELEASE = """
import json, sys
from orchestrator import Client
with Client() as client:
    runs = [client.start(flow, given, run_id=name, by="ben") for name, flow, given in json.load(sys.stdin)]
    seen = {run.id: run.wait(120) for run in runs}
print(json.dumps({name: [info.status, [r.id for r in info.requests]] for name, info in seen.items()}))
"""


def released_worker(c):
    command = [release_bin() / "orchestrator", "worker", "--name", "old", "--concurrency", "4"]
    worker = c.spawn("old", command, PYTHONPATH=release_path(c.folder))
    c.await_ready(worker)
    return worker


def finish(c, name):
    run, case, asked = c.client.run(name), CASES[name], {}
    for _ in range(40):
        info = run.wait(120)
        asked |= {request.id: request.message for request in info.requests}
        if info.status != "waiting":
            return info, sorted(asked.values())
        request = min(info.requests, key=lambda request: request.message)
        c.client.answer(request, case.answers[request.message], by="ana")
    raise AssertionError("it never stops asking")


def differences(c, name, info, asked):
    case = CASES[name]
    wanted = {"state": {}, "messages": [], "asked": [], "hits": {}} | case.expect
    got = {
        "status": info.status, "output": info.output, "state": info.state, "messages": sorted(info.messages),
        "asked": asked, "hits": case.hits(c), "warns": bool(info.warnings),
        "error": wanted.get("error") if wanted.get("error", "") in (info.error or "") else info.error,
    }  # fmt: skip
    return {key: (got[key], value) for key, value in wanted.items() if got[key] != value}


def assert_all_as_expected(c, results):
    found = {name: differences(c, name, *result) for name, result in results.items()}
    assert {name: wrong for name, wrong in found.items() if wrong} == {}


@pytest.fixture
def c():
    with Cluster([case.module for case in CASES.values()], fsync="no") as cluster:
        yield cluster


def test_what_the_release_paused_is_finished(c):
    old = released_worker(c)
    starts = json.dumps([[name, case.flow, case.input] for name, case in PAUSING.items()])
    env = c.env | {"PYTHONPATH": release_path(c.folder)}
    command = [release_bin() / "python", "-c", AS_THE_RELEASE]
    seen = json.loads(subprocess.check_output(command, input=starts, env=env, cwd=c.folder, text=True))
    old.terminate()
    old.wait(60)
    infos = {name: c.client.run(name).info() for name in seen}
    assert {status for status, _ in seen.values()} == {"waiting"}
    assert all(set(seen[name][1]) <= {request.id for request in info.requests} for name, info in infos.items())

    c.worker(4)
    with ThreadPoolExecutor(4) as pool:
        assert_all_as_expected(c, dict(zip(PAUSING, pool.map(lambda name: finish(c, name), PAUSING), strict=True)))
    audit = map(json.loads, c.cli("audit", "--format", "jsonl").stdout.splitlines())
    assert sum((entry["action"], entry["by"]) == ("start", "ben") for entry in audit) == len(PAUSING)


def test_an_old_and_a_new_worker_share_the_work(c):
    new = c.worker(4, ready=False)
    released_worker(c)
    c.await_ready(new)
    until(lambda: c.redis.hget(KEYS.config, "mixed"), what="the old worker to be counted")

    def play(name):
        c.client.start(CASES[name].flow, CASES[name].input, run_id=name)
        return finish(c, name)

    with ThreadPoolExecutor(3) as pool:
        assert_all_as_expected(c, dict(zip(CASES, pool.map(play, CASES), strict=True)))
    records = (x for key in c.redis.scan_iter(f"{KEYS.run}*") for _, x in c.redis.hscan_iter(key, "x*"))
    assert len({json.loads(x).get("worker") for x in records} - {None}) == len(c.client.workers()) == 2
