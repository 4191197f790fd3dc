"""Runs that the release left in the middle go on: queued, held, leased, delayed and stuck."""

import collections
import json

import pytest

from orchestrator.testing import Harness
from tests.faults import rig
from tests.release.by_the_release import MODULES, STYLES
from tests.release.stored import FOLDER, load
from tests.release.test_stored import PAID
from tests.support.cluster import KEYS

FILE = FOLDER / "format-1-unsettled.json"


@pytest.fixture
def h():
    with Harness(*MODULES) as harness:
        load(FILE, harness.redis_url)
        yield harness


def test_the_fixture_has_each_open_status():
    runs = [fields for key, (_, fields) in json.loads(FILE.read_text())["keys"].items() if key.startswith(KEYS.run)]
    found = collections.Counter(json.loads(x)["status"] for run in runs for name, x in run.items() if name[0] == "x")
    assert found.keys() >= {"queued", "held", "running", "delayed", "suspended", "asking", "stuck"}


def test_every_run_goes_on_to_its_result(h):
    for _ in range(8):  # Past the lease of the worker that died.
        h.skip(2)
    expected = {f"{stage}-{style}": PAID for stage in ("queued", "midway") for style in STYLES}
    expected |= {"running": PAID, "wide": list(range(12)), "gated": list(range(12))}
    assert {id: h.run(id).info().output for id in expected} == expected

    delayed, *stuck = (h.run(id) for id in ("delayed", "stuck-missing", "stuck-changed"))
    assert [run.info().status for run in (delayed, *stuck)] == ["running", "stuck", "stuck"]
    for run in stuck:
        run.retry()
    assert [run.result() for run in (delayed, *stuck)] == [2, PAID, [1, "yes"]]

    for request in h.requests("half-answered"):
        h.answer(request, "later")
    assert h.run("half-answered").result() == [{"q0": "first", "q1": "later", "q2": "later"}, 9]
    rig.assert_at_rest(h)


def test_every_run_can_be_cancelled(h):
    for summary in h._deployment_.views.runs().items:
        h.run(summary.id).cancel()
    for _ in range(8):
        h.skip(2)
    assert not h._deployment_.views.runs(status="running").items and h.calls("pay") == []
    rig.assert_at_rest(h)
